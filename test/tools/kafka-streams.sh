# Kafka Streams 4.4, with its jars in libs.
debian java default-jre-headless
debian javac default-jdk-headless
debian mvn maven
mvn -q -B -f kafka-streams.pom.xml -DoutputDirectory="${prefix:?}/libs" -DmarkersDirectory="$prefix/markers" \
	-DincludeScope=runtime org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies
