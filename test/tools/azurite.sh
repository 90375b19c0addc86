conda node nodejs=22
PATH="${prefix:?}/env/bin:$PATH" npm install --silent --no-audit --no-fund --ignore-scripts --prefix "$prefix" azurite@3.37.0
cat >"$prefix/bin/azurite" <<SCRIPT
#!/bin/sh
exec "$prefix/bin/node" "$prefix/node_modules/.bin/azurite-blob" --disableTelemetry "\$@"
SCRIPT
chmod +x "$prefix/bin/azurite"
