//go:build system

package compaction

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"virga/test/internal/rig"
)

func TestConnectCopiesAFileAndRestartsOnCompactedTopics(t *testing.T) {
	v, dir, rest := startVirga(t), t.TempDir(), "http://"+rig.FreeAddr(t)
	in, out, config := filepath.Join(dir, "in"), filepath.Join(dir, "out"), filepath.Join(dir, "worker.properties")
	properties := []string{
		"bootstrap.servers=" + v.Addr, "listeners=" + rest, "group.id=connect", "plugin.discovery=service_load",
		"key.converter=org.apache.kafka.connect.storage.StringConverter", "value.converter=org.apache.kafka.connect.storage.StringConverter",
		"offset.flush.interval.ms=200", "scheduled.rebalance.max.delay.ms=0",
	}
	for _, store := range []string{"config", "offset", "status"} {
		properties = append(properties, store+".storage.topic=connect-"+store, store+".storage.replication.factor=1")
	}
	must(t, os.WriteFile(config, []byte(strings.Join(properties, "\n")), 0o600))
	worker := rig.NewProcess(t, rig.Answers(rest+"/health"), rig.Tool(t, "kafka-connect"), config)
	worker.Start()

	configure := func(name, settings string) {
		eventually(t, func() error {
			request, err := http.NewRequestWithContext(t.Context(), http.MethodPut, rest+"/connectors/"+name+"/config", strings.NewReader("{"+settings+"}"))
			must(t, err)
			request.Header.Set("Content-Type", "application/json")
			response, err := http.DefaultClient.Do(request)
			if err != nil {
				return err
			}
			defer response.Body.Close()
			if response.StatusCode >= http.StatusMultipleChoices {
				return fmt.Errorf("configure %s: %s", name, response.Status)
			}
			return nil
		})
	}
	var text string
	copyMore := func() {
		file, err := os.OpenFile(in, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
		must(t, err)
		line := fmt.Sprintln("a line after", len(text), "bytes")
		_, err = file.WriteString(line)
		must(t, err)
		must(t, file.Close())
		text += line
		eventually(t, func() error {
			if got, _ := os.ReadFile(out); string(got) != text {
				return fmt.Errorf("the copy holds %q, want %q", got, text)
			}
			position := fmt.Sprintf(`{"position":%d}`, len(text))
			if records := scan(t, v.Addr, "connect-offset"); len(records) == 0 || string(records[len(records)-1].Value) != position {
				return fmt.Errorf("the source has not stored %s", position)
			}
			return nil
		})
	}
	// Twice, so that the first settings are there to be compacted away.
	for _, batchSize := range []int{10, 20} {
		configure("source", fmt.Sprintf(`"connector.class": "FileStreamSource", "file": %q, "topic": "lines", "batch.size": "%d"`, in, batchSize))
	}
	configure("sink", fmt.Sprintf(`"connector.class": "FileStreamSink", "file": %q, "topics": "lines"`, out))
	copyMore()
	copyMore()
	worker.Stop()

	for _, topic := range []string{"connect-config", "connect-offset", "connect-status"} {
		eventually(t, func() error {
			records, keys, gaps := scan(t, v.Addr, topic), map[string]bool{}, false
			next := map[int32]int64{}
			for _, r := range records {
				keys[string(r.Key)], gaps, next[r.Partition] = true, gaps || r.Offset > next[r.Partition], r.Offset+1
			}
			if len(keys) != len(records) || !gaps {
				return fmt.Errorf("%s is not compacted: %d records have %d keys", topic, len(records), len(keys))
			}
			return nil
		})
	}
	v.Restart()
	worker.Start()
	copyMore()
}
