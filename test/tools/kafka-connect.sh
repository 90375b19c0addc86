# Kafka Connect with its file connectors. `kafka-connect PROPERTIES` runs a worker in distributed mode.
debian java default-jre-headless
debian mvn maven
mvn -q -B -f kafka-connect.pom.xml -DoutputDirectory="${prefix:?}/libs" -DmarkersDirectory="$prefix/markers" \
	-DincludeScope=runtime org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies

cat >"$prefix/bin/kafka-connect" <<SCRIPT
#!/bin/sh
exec "$prefix/bin/java" -Xmx512m -XX:TieredStopAtLevel=1 -XX:+UseSerialGC \\
	-Dorg.slf4j.simpleLogger.defaultLogLevel=warn -cp "$prefix/libs/*" org.apache.kafka.connect.cli.ConnectDistributed "\$@"
SCRIPT
chmod +x "$prefix/bin/kafka-connect"
