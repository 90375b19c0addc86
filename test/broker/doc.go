// Package broker tests one virga process from outside, as its users run it.
package broker
