package server

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"example.com/ebb/internal/core/model"
)

// receiver serves a webhook. status picks its answer to each notice.
func receiver(t *testing.T, status func(notice) int) string {
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var n notice
		if err := json.NewDecoder(r.Body).Decode(&n); err != nil || r.Header.Get("Content-Type") != "application/json" {
			t.Errorf("a notice came as %s: %v", r.Header.Get("Content-Type"), err)
		}
		w.WriteHeader(status(n))
	}))
	t.Cleanup(web.Close)
	return web.URL
}

func TestTheWebhookHearsOfAFinishedChange(t *testing.T) {
	t.Parallel()
	heard := make(chan notice, 10)
	r := start(t, receiver(t, func(n notice) int { heard <- n; return http.StatusOK }))
	change := r.owner.change(applyTwo)
	if n := <-heard; n.Event != "finished" || n.Change.ID != change.ID || n.Text != "change 1 (apply shop): done" {
		t.Errorf("it heard %+v", n)
	}
}

func TestNoticesAreRepeatedUntilTakenAndStayInOrder(t *testing.T) {
	t.Parallel()
	heard, statuses := make(chan string, 10), make(chan int, 3)
	statuses <- http.StatusBadGateway
	statuses <- http.StatusOK
	statuses <- http.StatusNoContent
	h := newWebhook(receiver(t, func(n notice) int { heard <- n.Event + ": " + n.Text; return <-statuses }))
	h.committed(&model.Writes{
		Events: []model.Event{{Kind: model.EventPhase, Text: "serves"}, {Kind: model.EventHalt, Group: "shop/db", Text: "is stuck"}},
		Changes: model.Delta[model.Change]{Put: []*model.Change{
			{ID: 1, State: model.ChangeRunning}, {ID: 2, Kind: "scale", Target: "shop/db", State: model.ChangeDone},
		}},
	})
	got := []string{<-heard, <-heard, <-heard}
	h.close()
	if want := []string{"halted: shop/db is stuck", "halted: shop/db is stuck", "finished: change 2 (scale shop/db): done"}; !slices.Equal(got, want) || len(heard) > 0 {
		t.Errorf("it heard %q and %d more", got, len(heard))
	}
}

func TestAWebhookThatHangsHoldsUpNoCommit(t *testing.T) {
	t.Parallel()
	release := make(chan struct{})
	defer close(release)
	h := newWebhook(receiver(t, func(notice) int { <-release; return http.StatusOK }))
	for range 2 * maxNotices {
		h.committed(&model.Writes{Events: []model.Event{{Kind: model.EventHalt}}})
	}
	if queued := len(h.notices); queued < maxNotices-1 || queued > maxNotices {
		t.Errorf("%d notices wait", queued)
	}
	h.stop()
	h.close()
}

func TestAWebhooksErrorDoesNotShowItsURL(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for _, address := range []string{receiver(t, func(notice) int { return http.StatusOK }) + "/s3cret", "http://s3cret\x7f"} {
		if err := (&webhook{url: address}).post(ctx, nil); err == nil || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("got %v", err)
		}
	}
}
