// Package console drives the web console in headless Chromium. With
// VIRGA_TEST_SCREENSHOTS set to a directory, it leaves a picture of each page there.
package console
