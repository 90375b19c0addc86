// Package logins tests TLS and SASL with the Kafka clients of several languages.
//
// Each program in the subdirectories takes a topic, and on each line of standard
// input a client's settings: KEY=VALUE, between tabs. With those it writes a record
// and reads it back, and prints "ok", or "refused" if it could not log in.
package logins
