package plan

import (
	"strconv"
	"testing"
	"time"

	"example.com/ebb/internal/core/model"
)

func TestOnlyTheLastActionOfAnInstanceIsKeptInMemory(t *testing.T) {
	facts, in := NewFacts(), &model.Instance{ID: "a"}
	begin := func(n int) *model.Call {
		call := &model.Call{Seq: uint64(n), Op: model.OpAction, Name: strconv.Itoa(n), Instance: in}
		facts.Begin(call)
		return call
	}
	cancelled := begin(1) // it has yet to return
	for n := 2; n <= 100; n++ {
		facts.End(begin(n), model.Result{Outcome: model.Done, Output: "output " + strconv.Itoa(n)}, time.Time{})
	}
	kept := facts.Of(in.ID).tries
	if len(kept) != 2 || kept[0].Seq != cancelled.Seq || kept[1].Result.Output != "output 100" {
		t.Fatalf("%d attempts are kept, and the last is %+v", len(kept), kept[len(kept)-1])
	}
}
