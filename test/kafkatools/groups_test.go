//go:build system

package kafkatools

import "testing"

func TestConsoleAndGroups(t *testing.T) {
	for _, protocol := range []string{"classic", "consumer"} {
		t.Run(protocol, func(t *testing.T) {
			s := newShell(t)
			// The producer creates the topic.
			if _, err := s.try("kafka-console-producer --topic t", "a\nb\nc\n"); err != nil {
				t.Fatal(err)
			}
			consume := func(count, want string) {
				t.Helper()
				got := s.run("kafka-console-consumer --topic t --group g --from-beginning --timeout-ms 120000" +
					" --command-property group.protocol=" + protocol + " --max-messages " + count)
				if got != want {
					t.Errorf("consumed %q, want %q", got, want)
				}
			}
			consume("3", "a\nb\nc\n")
			s.produce("t", "d", "e")
			s.run("kafka-consumer-groups --list --type", `(?i)^g\s+`+protocol)
			s.run("kafka-consumer-groups --describe --group g", `^g\s+t\s+0\s+3\s+5\s+2\s`)
			s.run("kafka-consumer-groups --reset-offsets --group g --topic t --shift-by -1 --execute", `^g\s+t\s+0\s+2\b`)
			consume("3", "c\nd\ne\n")

			s.run("kafka-consumer-groups --delete --group g", "was successful")
			if groups, err := s.admin.ListGroups(t.Context()); err != nil || len(groups) != 0 {
				t.Errorf("after the deletion there are groups %v, %v", groups, err)
			}
		})
	}
}
