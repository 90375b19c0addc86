package gateway

import (
	"regexp"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"virga/internal/access"
	"virga/internal/metapb"
)

// maxTransactionReplyBytes bounds a listing or a description. A listing that
// would pass it is refused, and needs narrower filters.
const maxTransactionReplyBytes = 16 << 20

var transactionStates = map[metapb.TransactionPhase]string{
	metapb.TransactionPhase_TRANSACTION_PHASE_EMPTY:     "Empty",
	metapb.TransactionPhase_TRANSACTION_PHASE_OPEN:      "Ongoing",
	metapb.TransactionPhase_TRANSACTION_PHASE_COMMITTED: "CompleteCommit",
	metapb.TransactionPhase_TRANSACTION_PHASE_ABORTED:   "CompleteAbort",
}

// kafkaTransactionStates may all be filtered by, though no transaction here is
// ever seen half way through its ending.
var kafkaTransactionStates = []string{"Empty", "Ongoing", "PrepareCommit", "PrepareAbort", "CompleteCommit", "CompleteAbort", "Dead", "PrepareEpochFence"}

func listTransactions(c *call, request *kmsg.ListTransactionsRequest) kmsg.Response {
	const rowBytes = 64
	response := request.ResponseKind().(*kmsg.ListTransactionsResponse)
	refuse := func(err error) kmsg.Response {
		response.ErrorCode, response.TransactionStates = coordinatorCode(err, true), nil
		return response
	}
	wanted, err := transactionFilter(request)
	if err != nil {
		return refuse(err)
	}
	for _, state := range slices.Compact(slices.Sorted(slices.Values(request.StateFilters))) {
		if !slices.Contains(kafkaTransactionStates, state) {
			response.UnknownStateFilters = append(response.UnknownStateFilters, state)
		}
	}
	size := 0
	for view, err := range c.metadata().Transactions(c.ctx, &metapb.TransactionsQuery{All: true}) {
		if err != nil {
			return refuse(err)
		}
		if !wanted(view) || !c.may(c.api.rule.transaction, access.Transaction(string(view.GetId()))) {
			continue
		}
		if size += rowBytes + len(view.GetId()); size > maxTransactionReplyBytes {
			return refuse(kerr.PolicyViolation)
		}
		t := view.GetTransaction()
		response.TransactionStates = append(response.TransactionStates, kmsg.ListTransactionsResponseTransactionState{
			TransactionalID: string(view.GetId()), ProducerID: t.GetHolder().GetProducer(), TransactionState: transactionStates[t.GetPhase()],
		})
	}
	return response
}

func transactionFilter(request *kmsg.ListTransactionsRequest) (func(*metapb.TransactionView) bool, error) {
	var pattern *regexp.Regexp
	if text := request.TransactionalIDPattern; text != nil && *text != "" {
		var err error
		if pattern, err = regexp.Compile(*text); err != nil {
			return nil, kerr.InvalidRegularExpression
		}
		pattern.Longest()
	}
	states, producers := slices.Sorted(slices.Values(request.StateFilters)), slices.Sorted(slices.Values(request.ProducerIDFilters))
	now := time.Now().UnixMilli()
	return func(view *metapb.TransactionView) bool {
		t := view.GetTransaction()
		_, ofState := slices.BinarySearch(states, transactionStates[t.GetPhase()])
		_, ofProducer := slices.BinarySearch(producers, t.GetHolder().GetProducer())
		return (len(states) == 0 || ofState) && (len(producers) == 0 || ofProducer) &&
			(request.Version < 1 || request.DurationFilterMillis < 0 || now-t.GetStartedMs() > request.DurationFilterMillis) &&
			(pattern == nil || len(pattern.Find(view.GetId())) == len(view.GetId()))
	}, nil
}
