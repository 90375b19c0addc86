// Package franzgo runs franz-go's own integration tests, unmodified, against Virga.
package franzgo
