package wire

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestFetchResponseInPartsIsTheSameFrame(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for round := range 400 {
		resp := kmsg.NewPtrFetchResponse()
		resp.Version = int16(round) % (resp.MaxVersion() + 1)
		var records [][]byte
		for range random.IntN(4) {
			topic := kmsg.FetchResponseTopic{Topic: "t"}
			for range random.IntN(4) {
				p := kmsg.NewFetchResponseTopicPartition()
				p.DivergingEpoch.Epoch = random.Int32N(3) - 1
				p.AbortedTransactions = make([]kmsg.FetchResponseTopicPartitionAbortedTransaction, random.IntN(3))
				n := []int{-1, 0, 1, 126, 127, 20000}[random.IntN(6)]
				if n >= 0 {
					p.RecordBatches = bytes.Repeat([]byte{byte(random.IntN(3))}, n)
				}
				topic.Partitions, records = append(topic.Partitions, p), append(records, p.RecordBatches)
			}
			resp.Topics = append(resp.Topics, topic)
		}
		parts := FetchResponse(7, resp)
		if !bytes.Equal(slices.Concat(parts...), AppendResponse(nil, 7, resp)) {
			t.Fatalf("round %d: the frames of version %d differ", round, resp.Version)
		}
		allTiny := !slices.ContainsFunc(records, func(r []byte) bool { return len(r) > maxCopiedBytes })
		if allTiny && len(parts) > 1 {
			t.Fatalf("round %d: tiny records take %d buffers", round, len(parts))
		}
		for _, r := range records {
			if !allTiny && len(r) > 0 && !slices.ContainsFunc(parts, func(part []byte) bool { return len(part) > 0 && &part[0] == &r[0] }) {
				t.Fatalf("round %d: %d bytes of records were copied", round, len(r))
			}
		}
	}
}
