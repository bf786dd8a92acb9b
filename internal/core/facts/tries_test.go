package facts

import (
	"strconv"
	"testing"
	"time"

	"example.com/ebb/internal/core/model"
)

func TestOnlyTheLastActionOfAnInstanceIsKeptInMemory(t *testing.T) {
	known, in := New(), &model.Instance{ID: "a"}
	begin := func(n int) *model.Call {
		call := &model.Call{Seq: uint64(n), Op: model.OpAction, Name: strconv.Itoa(n), Instance: in}
		known.Begin(call)
		return call
	}
	cancelled := begin(1) // it has yet to return
	for n := 2; n <= 100; n++ {
		known.End(begin(n), model.Result{Outcome: model.Done, Output: "output " + strconv.Itoa(n)}, time.Time{})
	}
	kept := known.Of(in.ID).Tries
	if len(kept) != 2 || kept[0].Seq != cancelled.Seq || kept[1].Result.Output != "output 100" {
		t.Fatalf("%d attempts are kept, and the last is %+v", len(kept), kept[len(kept)-1])
	}
}
