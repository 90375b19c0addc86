//go:build system

package differential

import (
	"regexp"
	"slices"
)

// A difference is one way in which Virga means to answer otherwise than Kafka.
// docs/compatibility.md is made from these.
type difference struct {
	name   string
	virga  string // what Virga does, where Kafka does otherwise
	reason string
	// findings match the whole text of what it explains. Keep them narrow: they name
	// both answers wherever those are fixed.
	findings []*regexp.Regexp
}

var intended = []difference{}

func findings(patterns ...string) []*regexp.Regexp {
	var compiled []*regexp.Regexp
	for _, pattern := range patterns {
		compiled = append(compiled, regexp.MustCompile("^(?:"+pattern+")$"))
	}
	return compiled
}

// explain returns the name of the intended difference that f is a case of.
func explain(f finding) (string, bool) {
	for _, d := range intended {
		if slices.ContainsFunc(d.findings, func(re *regexp.Regexp) bool { return re.MatchString(f.text) }) {
			return d.name, true
		}
	}
	return "", false
}
