// Package compose builds the container image and runs docker-compose.yaml. Its
// test has the build tag compose, and needs Docker with the compose plugin.
package compose
