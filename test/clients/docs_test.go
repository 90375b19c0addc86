package clients

import (
	"os"
	"regexp"
	"strings"
	"testing"
)

// A snippet in the manual follows a link to the program that it comes from.
var snippet = regexp.MustCompile("(?s)\\]\\(\\.\\./test/clients/([^)]+)\\):\n+```\\w+\n(.*?)```")

func TestSnippetsAreTestedCode(t *testing.T) {
	words := func(text []byte) string { return strings.Join(strings.Fields(string(text)), " ") }
	manual, err := os.ReadFile("../../docs/clients.md")
	if err != nil {
		t.Fatal(err)
	}
	snippets := snippet.FindAllSubmatch(manual, -1)
	if len(snippets) < 4 {
		t.Fatalf("found %d snippets, want one for each of four languages", len(snippets))
	}
	for _, s := range snippets {
		program, err := os.ReadFile(string(s[1]))
		if err != nil {
			t.Fatal(err)
		}
		if !strings.Contains(words(program), words(s[2])) {
			t.Errorf("docs/clients.md has a snippet that is not in %s:\n%s", s[1], s[2])
		}
	}
}
