// Package state is the metadata server's replicated state machine. [Index.Apply] turns a command
// from the Raft log into changes to rows of a key-value store, and [Answer] reads those rows
// to answer a query. The package uses no clock, socket or randomness, so every Raft member
// computes the same rows.
//
// Start reading at apply.go. A gateway's commit then passes through idempotency.go (has this
// command applied before?), commit.go (assign offsets, write extents) and producer.go (check
// sequence numbers). index.go says how extents are stored, and keys.go lists every kind of row.
package state

import (
	"errors"
	"fmt"

	"virga/internal/fault"
	"virga/internal/ids"
	"virga/internal/metapb"
	"virga/metadata/server/internal/group"
	"virga/metadata/server/kv"
)

// commandVersion is written into every command. A node stops at a command with a version that
// it does not know, because skipping it would make the replicas diverge.
const commandVersion = 1

// Outcome is everything that applying one command produced: the Result for the proposer, the
// Changes for the gateways' feeds, and the ArchiveEffect for the archiver. A commit's changes are
// in Appended.
type Outcome struct {
	Result        *metapb.Result
	Changes       *metapb.Changes
	Appended      *Appended
	ArchiveEffect ArchiveEffect
	// Spilled counts the fresh extents that a fold gave rows of their own.
	Spilled int
	// folded is the index up to which the command folded the fresh log, or zero.
	folded uint64
}

// execution holds the state of applying one command. Its methods, spread over the package, are
// the commands' rules. They read through rows and write to tx. An error that they return
// rejects the command, while an error passed to fail stops the node.
//
// index is the command's index (see [CommandIndex]), and nowMs is the time that the leader
// wrote into the command.
type execution struct {
	rows
	tx      *kv.Tx
	index   uint64
	nowMs   int64
	result  *metapb.Result
	changes *metapb.Changes
	// These go into the Outcome too.
	appended *Appended
	spilled  int
	folded   uint64

	// formatLevel is zero until it has been read.
	formatLevel uint32
	// changedCache is set if the command has changed the fresh log's memory along with the rows.
	changedCache bool
	// removed holds what removedInFold has read.
	removed map[ids.Partition]removedRanges

	// These are what changeKind cannot tell once the rows have changed.
	producerExpired, onlyRenewsOffsets, leavesDisks bool
}

// Encode returns a command as an entry for the Raft log, with the command version and the
// leader's time filled in.
func Encode(c *metapb.Command, nowMs int64) ([]byte, error) {
	// A command from a newer gateway decodes with no body. If it were logged that way, every
	// node of every release would stop at that entry.
	if c.GetBody() == nil {
		return nil, fault.InvalidRequest.New("the command is unknown to the metadata leader's release; upgrade that node")
	}
	data, err := (&metapb.Command{Version: commandVersion, NowMs: nowMs, Id: c.GetId(), Term: c.GetTerm(), Body: c.GetBody()}).Encode()
	if err != nil {
		return nil, fault.InvalidRequest.Wrap(err)
	}
	if len(data) > kv.MaxCommandBytes {
		return nil, errTooLarge
	}
	return data, nil
}

var errTooLarge = fault.CommandTooLarge.Errorf("the change exceeds %d bytes or %d rows", kv.MaxCommandBytes, kv.MaxCommandKeys)

// Apply applies the Raft log entry with the given index and term, writing to tx. A rejected
// command is reported in Outcome.Result. A returned error means that this node must stop.
//
// A gateway's command carries a CommandID, and applies at most once. The
// leader's own commands carry a term, and apply only if they were logged in that term.
//
// Unless it returns an error, the caller must store tx's writes.
func (x *Index) Apply(tx *kv.Tx, index, term uint64, data []byte) (Outcome, error) {
	var c metapb.Command
	if err := c.Decode(data); err != nil {
		return Outcome{}, fmt.Errorf("command %d: %w", index, err)
	}
	if c.GetVersion() != commandVersion || c.GetBody() == nil {
		return Outcome{}, fmt.Errorf("command %d (version %d) is unknown to this release; upgrade this node", index, c.GetVersion())
	}
	ex := &execution{rows: rows{store: tx}, tx: tx, nowMs: c.GetNowMs()}
	x.prepare(ex, &c)
	if ex.err != nil {
		return Outcome{}, ex.err
	}
	clock := get[metapb.IndexClock](&ex.rows, clockKey())
	ex.index = clock.GetBase() + index
	switch {
	case c.GetId() != nil:
		ex.applyOnce(&c)
	case c.GetTerm() != 0 && c.GetTerm() != term:
		ex.reject(fault.Unavailable.New("the metadata leader changed"))
	default:
		ex.dispatch(&c)
	}
	effect := ex.recordArchiveEffect(&c, clock)
	if tx.ExceedsLimits() {
		ex.reject(errTooLarge)
		effect = ArchiveEffect{}
	}
	x.settle(ex, &c)
	return Outcome{Result: ex.result, Changes: ex.changes, Appended: ex.appended, ArchiveEffect: effect, Spilled: ex.spilled, folded: ex.folded}, ex.err
}

// dispatch runs the rule for the command's body. If the rule rejects the command, all of its
// writes are discarded.
func (ex *execution) dispatch(c *metapb.Command) {
	ex.result, ex.changes = &metapb.Result{Index: ex.index}, &metapb.Changes{}
	var rejection error
	switch body := c.GetBody().(type) {
	case *metapb.Command_Commit:
		rejection = ex.commit(body.Commit)
	case *metapb.Command_FoldFresh:
		ex.fold(body.FoldFresh)
	case *metapb.Command_OpenLease:
		rejection = ex.openLease(body.OpenLease)
	case *metapb.Command_DrainLease:
		ex.drainLease(body.DrainLease)
	case *metapb.Command_EndLease:
		ex.endLease(body.EndLease)
	case *metapb.Command_Archive:
		rejection = ex.applyArchiveCommand(body.Archive)
	case *metapb.Command_CreateTopic:
		rejection = ex.createTopic(body.CreateTopic)
	case *metapb.Command_UpdateTopic:
		rejection = ex.updateTopic(body.UpdateTopic)
	case *metapb.Command_DeleteTopic:
		rejection = ex.deleteTopic(body.DeleteTopic)
	case *metapb.Command_Trim:
		rejection = ex.trim(body.Trim)
	case *metapb.Command_SetProperties:
		rejection = ex.setProperties(body.SetProperties)
	case *metapb.Command_ChangeAccess:
		rejection = ex.changeAccess(body.ChangeAccess)
	case *metapb.Command_ReserveProducers:
		ex.reserveProducers(body.ReserveProducers)
	case *metapb.Command_InitTransactions:
		rejection = ex.initTransactions(body.InitTransactions)
	case *metapb.Command_ExtendTransaction:
		rejection = ex.extendTransaction(body.ExtendTransaction)
	case *metapb.Command_StageOffsets:
		rejection = ex.stageOffsets(body.StageOffsets)
	case *metapb.Command_EndTransaction:
		rejection = ex.endTransaction(body.EndTransaction)
	case *metapb.Command_TimeOutTransaction:
		rejection = ex.timeOutTransaction(body.TimeOutTransaction)
	case *metapb.Command_ForgetTransactions:
		ex.forgetTransactions(body.ForgetTransactions)
	case *metapb.Command_Disk:
		rejection = ex.changeDisk(body.Disk)
	case *metapb.Command_Backup:
		rejection = ex.applyBackupCommand(body.Backup)
	case *metapb.Command_Registry:
		rejection = ex.changeRegistry(body.Registry)
	case *metapb.Command_Shadow:
		rejection = ex.applyShadowCommand(body.Shadow)
	case *metapb.Command_PutTable:
		rejection = ex.putTable(body.PutTable)
	case *metapb.Command_ShareChange:
		rejection = ex.changeShares(body.ShareChange)
	case *metapb.Command_RaiseFormat:
		rejection = ex.raiseFormat(body.RaiseFormat)
	case *metapb.Command_Housekeeping:
		rejection = ex.applyHousekeeping(body.Housekeeping)
	case *metapb.Command_GroupChange:
		var err error
		ex.onlyRenewsOffsets, err = group.OnlyRenewsOffsets(ex.tx, body.GroupChange)
		ex.fail(err)
		if err := group.Apply(ex.tx, ex.index, body.GroupChange); errors.Is(err, fault.InvalidRequest) {
			rejection = err
		} else {
			ex.fail(err)
		}
	}
	if rejection != nil {
		ex.reject(rejection)
	}
}

// reject discards the command's writes and makes reason its result.
func (ex *execution) reject(reason error) {
	ex.tx.Discard()
	ex.result, ex.changes = &metapb.Result{Index: ex.index, Fault: metapb.NewFault(reason)}, nil
	ex.appended, ex.spilled, ex.folded = nil, 0, 0
}
