# `kafkajs FILE.js ARG...` runs Node.js where require("kafkajs") works.
debian node nodejs
debian npm npm
npm install --silent --no-audit --no-fund --ignore-scripts --prefix "${prefix:?}" kafkajs@2.2.4
cat >"$prefix/bin/kafkajs" <<SCRIPT
#!/bin/sh
NODE_PATH="$prefix/node_modules" exec "$prefix/bin/node" "\$@"
SCRIPT
chmod +x "$prefix/bin/kafkajs"
