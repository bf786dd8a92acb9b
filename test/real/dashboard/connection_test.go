//go:build real

package dashboard

import (
	"syscall"
	"testing"

	"github.com/chromedp/chromedp"

	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/testkit/ebbtest"
)

func signal(t *testing.T, pid int, signal syscall.Signal) {
	t.Helper()
	if err := syscall.Kill(pid, signal); err != nil {
		t.Fatal(err)
	}
}

func TestDashboardTellsOfAFrozenController(t *testing.T) {
	t.Parallel()
	u := newShop(t)
	b := open(t, u)
	b.visit("#/stacks/shop/web")
	const pause = `button[aria-label="Pause shop/web"]`
	b.see(pause, "Pause")
	controller := u.ControllerPID()
	signal(t, controller, syscall.SIGSTOP)
	b.click(pause)
	b.see("dialog", "The controller does not answer")
	b.see("#link", "Offline")
	b.shoot("frozen")
	b.click("dialog button")
	b.see("#trouble", "What is shown may be out of date")
	b.click(pause)
	b.see("dialog", "Nothing was changed")
	if !eval[bool](b, `(async () => {
		document.querySelector('dialog button').click();
		for (let i = 0; i < 100; i++) await null;
		document.querySelector(%q).click();
		for (let i = 0; i < 100; i++) await null;
		return document.querySelector('dialog').open;
	})()`, pause) {
		t.Fatal("a click in the same frame as the end of a dialog is dropped")
	}
	b.click("dialog button")
	b.do(chromedp.Reload())
	b.see("h1", "No controller")
	signal(t, controller, syscall.SIGCONT)
	b.see("#link", "Live")
	b.see("h1", "shop/web")
}

func TestDashboardRecoversFromAnAbsentController(t *testing.T) {
	t.Parallel()
	u := newShop(t)
	b := open(t, u)
	b.visit("#/stacks/shop/db/db-1")
	b.see("main", "There is no output yet.")
	u.Run("shutdown")
	b.see("#link", "Offline")
	// The unit is silent, and the controller stays away for longer than the page waits to follow it again.
	b.until("performance.getEntriesByType('resource').filter((r) => r.name.includes('/v1/caller') && r.responseStatus === 503).length > 3")
	u.Run("status")
	b.see("#link", "Live")
	b.see("main", "There is no output yet.")
	b.lacks("controller")
	u.Write("says", "back again\n")
	b.see(".log", "back again")

	u.Run("shutdown")
	b.do(chromedp.Reload())
	b.see("main", "The controller does not answer. ebb status says why")
	b.lacks("socket")
	b.lacks("dial")
	b.shoot("absent")
	u.Run("status")
	b.see(".log", "back again")
}

func TestDashboardWithAReadOnlyTokenAcrossAFailover(t *testing.T) {
	t.Parallel()
	u := newShop(t)
	first, second, third := u.Trio()
	first.Lead()
	b := open(t, first.Remote("wall", "--role", "read-only"))
	b.see("#link", "read-only")
	b.visit("#/stacks/shop/db")
	u.Write("left", "70")
	second.Run("scale", "db", "2", "--yes", "--detach")
	b.see(".why", "with 70 left")
	if n := b.count(".buttons button"); n > 0 {
		t.Errorf("a read-only token is offered %d buttons", n)
	}
	refusal := eval[string](b, `import('/api.js').then((api) => api.post('changes', {kind: 'pause', target: 'shop/db'})).then(() => 'accepted', (e) => e.code)`)
	if refusal != "forbidden" {
		t.Errorf("a pause with a read-only token is %s", refusal)
	}
	b.shoot("read-only")

	// The page was given only the first one's address.
	first.Signal(syscall.SIGKILL)
	u.Write("left", "30")
	b.see(".why", "with 30 left")
	b.see("#link", "Live")
	u.Write("left", "0")
	awaitDB(second.User, model.Settled, 2)
	b.see(".heading", "settled")
	b.visit("#/stacks/shop/db/db-1")
	u.Write("says", "under a new leader\n")
	b.see(".log", "under a new leader")

	second.Signal(syscall.SIGKILL)
	b.see("#link", "Offline")
	b.see("#trouble", "What is shown may be out of date")
	b.lacks("dial")
	third.Signal(syscall.SIGKILL)
}

func TestDashboardShowsOnlyTheStackOfItsToken(t *testing.T) {
	t.Parallel()
	u := ebbtest.New(t)
	s := u.Serve("home")
	for _, stack := range []string{"shop", "bank"} {
		u.Write("ebb.yaml", "{version: 1, stack: "+stack+", groups: {db: {size: 1, provider: none}}}")
		s.Run("apply")
	}
	b := open(t, s.Remote("team", "--stack", "shop"))
	for _, place := range []string{"#/changes", "#/events", "#/"} {
		b.visit(place)
		b.see("main", "shop")
		b.lacks("bank")
	}
	s.Run("token", "revoke", "team")
	b.see("#trouble", "has been revoked")
}
