//go:build synctests || system

package metrics

import (
	"os"
	"testing"

	"go.yaml.in/yaml/v3"
)

const (
	dashboardPath = "../../deploy/monitoring/dashboard.json"
	alertsPath    = "../../deploy/monitoring/alerts.yaml"
)

// query is a PromQL expression, and the panel or alert that it belongs to.
type query struct{ owner, expr string }

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// parse reads YAML, and so JSON.
func parse[T any](t *testing.T, path string) (v T) {
	t.Helper()
	if err := yaml.Unmarshal([]byte(read(t, path)), &v); err != nil {
		t.Fatalf("%s: %v", path, err)
	}
	return v
}

func panelQueries(t *testing.T) (queries []query) {
	type panel struct {
		Title   string
		Targets []struct{ Expr string }
	}
	for _, p := range parse[struct{ Panels []panel }](t, dashboardPath).Panels {
		for _, target := range p.Targets {
			queries = append(queries, query{p.Title, target.Expr})
		}
	}
	if len(queries) == 0 {
		t.Fatal("the dashboard has no queries")
	}
	return queries
}

func alertQueries(t *testing.T) (queries []query) {
	type group struct {
		Rules []struct {
			Alert, Expr string
			Annotations map[string]string
		}
	}
	for _, g := range parse[struct{ Groups []group }](t, alertsPath).Groups {
		for _, rule := range g.Rules {
			// internal/lint follows the link.
			if rule.Annotations["runbook_url"] == "" {
				t.Errorf("%s has no runbook_url", rule.Alert)
			}
			queries = append(queries, query{rule.Alert, rule.Expr})
		}
	}
	if len(queries) == 0 {
		t.Fatal("there are no alerts")
	}
	return queries
}
