# Not for tests.
debian npm npm
npm install --silent --no-audit --no-fund --prefix "${prefix:?}" eslint@9.9.1 @eslint/js@9.9.1 globals@17.15.1
cp eslint.config.cjs "$prefix"
cat >"$prefix/bin/eslint" <<SCRIPT
#!/bin/sh
exec "$prefix/node_modules/.bin/eslint" --config "$prefix/eslint.config.cjs" "\$@"
SCRIPT
chmod +x "$prefix/bin/eslint"
