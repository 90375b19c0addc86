# Apache Kafka's broker and tools. `kafka CLASS ARG...` runs one of them.
debian java default-jre-headless
debian mvn maven
mvn -q -B -f kafka.pom.xml -DoutputDirectory="${prefix:?}/libs" -DmarkersDirectory="$prefix/markers" \
	-DincludeScope=runtime org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies

# A test's JVM is short-lived: a quick start matters more than peak speed.
cat >"$prefix/bin/kafka" <<SCRIPT
#!/bin/sh
exec "$prefix/bin/java" -Xmx512m -XX:TieredStopAtLevel=1 -XX:+UseSerialGC \\
	-Dorg.slf4j.simpleLogger.defaultLogLevel=warn -cp "$prefix/libs/*" "\$@"
SCRIPT
chmod +x "$prefix/bin/kafka"
