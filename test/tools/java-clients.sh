# Kafka's Java client in three versions, with the jars of each in libs/VERSION.
debian java default-jre-headless
debian javac default-jdk-headless
debian mvn maven
for version in 4.4.0 2.8.2 0.11.0.3; do
	mvn -q -B -f java-clients.pom.xml -Dkafka.version="$version" -DoutputDirectory="${prefix:?}/libs/$version" \
		-DmarkersDirectory="$prefix/markers" -DincludeScope=runtime \
		org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies
done
