// Package groups tests consumer groups end to end, with real clients.
package groups
