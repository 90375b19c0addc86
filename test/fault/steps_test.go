//go:build synctests

package fault

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"
)

// Random faults may miss a step, so here the leader is killed before each step of
// one transaction in each protocol, which must commit all the same.
func TestALeaderChangeBetweenAnyTwoSteps(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		const seed = 1
		busy, calm := context.WithCancel(t.Context())
		tr := &trial{T: t, cluster: newSimulation(t, seed), seed: seed, began: time.Now(), busy: busy}
		defer tr.actors.Wait()
		defer calm()
		tr.awaitWhole()

		p := newPipeline(tr, newerGroup, olderGroup)
		newer := []step{stepInit, stepOffsets, stepProduce, stepProduce, stepStage, stepEnd, stepEndAgain}
		older := []step{stepInit, stepOffsets, stepAddPartition, stepProduce, stepAddPartition, stepProduce, stepAddGroup, stepStage, stepEnd, stepEndAgain}
		for group, steps := range map[string][]step{newerGroup: newer, olderGroup: older} {
			r := p.newRival(group, 0)
			r.timeout = 10 * time.Minute
			r.beforeStep = func(next step) {
				if len(steps) > 0 && next == steps[0] {
					steps = steps[1:]
					tr.replaceLeader(fmt.Sprint(group, " sends ", next))
				}
			}
			p.awaitInput()
			if err := r.takeOver(); err != nil {
				t.Fatal(err)
			}
			if err := r.transact(group); err != nil || len(steps) > 0 {
				t.Fatalf("%s: %v, with the steps %v left", group, err, steps)
			}
		}
		calm()
		tr.actors.Wait()
		p.finish()
	})
}

// replaceLeader keeps the old leader down until there is another.
func (tr *trial) replaceLeader(occasion string) {
	leader := tr.awaitWhole()
	tr.note("kill %d before %s", leader, occasion)
	tr.cluster.kill(leader)
	tr.await("another leader", func(ctx context.Context) error {
		_, err := tr.status(ctx)
		return err
	})
	tr.cluster.launch(leader)
}

// awaitInput returns once every partition of the input has a record.
func (p *pipeline) awaitInput() {
	p.await("input", func(context.Context) error {
		for i := range p.input.ends {
			if p.input.ends[i].Load() == 0 {
				return fmt.Errorf("partition %d is empty", i)
			}
		}
		return nil
	})
}
