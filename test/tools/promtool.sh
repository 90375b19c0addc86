# Before Debian 13 it is part of prometheus, which would start a server if it were installed.
if ! command -v promtool >/dev/null && grep -qs '^12\.' /etc/debian_version; then
	(cd "${prefix:?}" && apt_get download prometheus)
	dpkg-deb --fsys-tarfile "$prefix"/prometheus_*.deb | tar -C "$prefix/bin" -x --strip-components 3 ./usr/bin/promtool
	rm -f "$prefix"/prometheus_*.deb
else
	debian promtool promtool
fi
