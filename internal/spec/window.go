package spec

import (
	"errors"
	"time"

	"example.com/ebb/internal/core/model"
)

func (g *group) checkWindow() {
	const example = "write it as `window: {cron: \"0 2 * * SAT\", for: 4h, zone: Europe/Berlin}`"
	w := g.spec.Window
	if w == nil {
		return
	}
	refuse := func(key, message, hint string) {
		if !g.followsFromUnread(key) {
			g.refuse(key, message, hint)
		}
	}
	switch err := w.Compile(); {
	case errors.Is(err, model.ErrUnknownZone):
		refuse("window.zone", "window.zone: there is no time zone "+quote(w.Zone), "write a name such as Europe/Berlin, or remove it for UTC")
	case w.Cron == "":
		refuse("window.cron", "window has no `cron`", example)
	case err != nil:
		refuse("window.cron", "window.cron: "+err.Error(), "write minute, hour, day, month and weekday, as in \"0 2 * * SAT\"; Sunday is SUN or 0")
	case w.Opening(time.Date(2001, 1, 1, 0, 0, 0, 0, time.UTC)).IsZero() && w.For != model.Forever:
		refuse("window.cron", "window.cron names a day that never comes", example)
	}
	if w.For < model.Duration(time.Second) || w.For == model.Forever {
		refuse("window.for", "window.for must be 1s or longer, and have an end", example)
	}
}
