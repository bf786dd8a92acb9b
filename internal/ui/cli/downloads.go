package cli

import (
	"context"
	"time"

	"example.com/ebb/internal/adapter/sleep"
	"example.com/ebb/internal/api"
)

// downloadPace is how often a request that waits for a download says so.
const downloadPace = 2 * time.Second

// showDownloads prints the progress of the controller's downloads until stop is called.
func (a *app) showDownloads(ctx context.Context) (stop func()) {
	l, err := a.connect()
	if err != nil {
		return func() {} // the request says what is wrong
	}
	client, ended := l.Client, make(chan struct{})
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		defer close(ended)
		for sleep.For(ctx, downloadPace) == nil {
			if downloads, err := api.Get[api.Downloads](ctx, client, "/v1/downloads", nil); err == nil {
				for _, line := range downloads.Progress {
					a.errs.line("%s %s", a.errs.paint(dim, clock(time.Now())), line)
				}
			}
		}
	}()
	return func() {
		cancel()
		<-ended
	}
}
