// Package clients tests Virga with the Kafka clients of several languages.
//
// The subdirectories hold one small program for each, with two commands:
//
//	produce BROKERS TOPIC          sends each line of KEY:VALUE on standard input
//	consume BROKERS TOPIC GROUP    prints PARTITION OFFSET KEY:VALUE until SIGTERM
//
// They leave every setting at its default, except that a new group starts at
// the oldest record.
package clients
