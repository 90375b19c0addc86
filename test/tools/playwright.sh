# `playwright FILE.js ARG...` runs Node.js where require("playwright-core") works.
debian node nodejs
debian npm npm
npm install --silent --no-audit --no-fund --ignore-scripts --prefix "${prefix:?}" playwright-core@1.64.1
cat >"$prefix/bin/playwright" <<SCRIPT
#!/bin/sh
NODE_PATH="$prefix/node_modules" exec "$prefix/bin/node" "\$@"
SCRIPT
chmod +x "$prefix/bin/playwright"
