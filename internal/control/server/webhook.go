package server

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"time"

	"example.com/ebb/internal/adapter/sleep"
	"example.com/ebb/internal/core/model"
)

const (
	maxNotices      = 256
	webhookAttempts = 4
	webhookTimeout  = 10 * time.Second
)

// notice is what a webhook is sent. Text is the whole story, for chat tools that read only that.
type notice struct {
	Event  string         `json:"event"`
	Text   string         `json:"text"`
	At     time.Time      `json:"at"`
	Group  model.GroupKey `json:"group,omitempty"`
	Change *model.Change  `json:"change,omitempty"`
}

// webhook sends notices in order, and never holds up a commit. It may lose some; the events do not.
type webhook struct {
	url     string
	notices chan notice
	stop    func()
	stopped chan struct{}
}

func newWebhook(address string) *webhook {
	ctx, stop := context.WithCancel(context.Background())
	h := &webhook{url: address, notices: make(chan notice, maxNotices), stop: stop, stopped: make(chan struct{})}
	go func() {
		defer close(h.stopped)
		for n := range h.notices {
			h.deliver(ctx, n)
		}
	}()
	return h
}

// close gives the notices that are left a moment. No commit may follow.
func (h *webhook) close() {
	close(h.notices)
	defer time.AfterFunc(2*time.Second, h.stop).Stop()
	<-h.stopped
}

func (h *webhook) committed(w *model.Writes) {
	if h.url == "" {
		return
	}
	for _, event := range w.Events {
		if event.Kind == model.EventHalt {
			h.queue(notice{Event: "halted", Text: string(event.Group) + " " + event.Text, At: event.At, Group: event.Group})
		}
	}
	for _, change := range w.Changes.Put {
		if change.State != model.ChangeRunning {
			text := fmt.Sprintf("change %d (%s %s): %s", change.ID, change.Kind, change.Target, change.State)
			h.queue(notice{Event: "finished", Text: text, At: change.Ended, Change: change})
		}
	}
}

func (h *webhook) queue(n notice) {
	select {
	case h.notices <- n:
	default:
		slog.Warn("the webhook is too far behind, and misses a notice", "notice", n.Text)
	}
}

func (h *webhook) deliver(ctx context.Context, n notice) {
	body, _ := json.Marshal(n) // plain data
	err := h.post(ctx, body)
	for attempt := 1; err != nil && attempt < webhookAttempts; attempt++ {
		_ = sleep.For(ctx, time.Duration(attempt*attempt)*250*time.Millisecond)
		err = h.post(ctx, body)
	}
	if err != nil {
		slog.Warn("the webhook has missed a notice", "notice", n.Text, "error", err)
	}
}

func (h *webhook) post(ctx context.Context, body []byte) error {
	ctx, cancel := context.WithTimeout(ctx, webhookTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, h.url, bytes.NewReader(body))
	if err != nil {
		return errors.New("its URL is not valid")
	}
	req.Header.Set("Content-Type", "application/json")
	resp, err := http.DefaultClient.Do(req)
	if withURL := (*url.Error)(nil); errors.As(err, &withURL) {
		return withURL.Err // the URL may hold a secret
	} else if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode >= http.StatusMultipleChoices {
		return errors.New("it answered " + resp.Status)
	}
	return nil
}
