//go:build system

package metrics

import (
	"testing"

	"virga/test/internal/rig"
)

const casesPath = "testdata/alerts.yaml"

func TestEveryAlertFires(t *testing.T) {
	rig.Run(t, rig.Command(t, rig.Tool(t, "promtool"), "test", "rules", casesPath))

	type scenario struct {
		Checks []struct {
			Alert    string     `yaml:"alertname"`
			Expected []struct{} `yaml:"exp_alerts"`
		} `yaml:"alert_rule_test"`
	}
	fires, quiet := map[string]bool{}, map[string]bool{}
	for _, s := range parse[struct{ Tests []scenario }](t, casesPath).Tests {
		for _, check := range s.Checks {
			if len(check.Expected) > 0 {
				fires[check.Alert] = true
			} else {
				quiet[check.Alert] = true
			}
		}
	}
	for _, q := range alertQueries(t) {
		if !fires[q.owner] || !quiet[q.owner] {
			t.Errorf("%s needs a case in which %s fires, and one in which it does not", casesPath, q.owner)
		}
	}
}
