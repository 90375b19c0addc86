// Package bench measures Virga beside the bucket that it writes to. The counts,
// which do not depend on the machine, are tests. The speeds are benchmarks.
package bench
