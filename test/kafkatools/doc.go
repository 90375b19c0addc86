// Package kafkatools holds system tests that run Apache Kafka's own command-line
// tools against Virga.
package kafkatools
