//go:build real

package dashboard

import (
	"strconv"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/testkit/ebbtest"
)

func TestDashboardShowsWhatAnOperatorMustKnow(t *testing.T) {
	t.Parallel()
	u := ebbtest.New(t)
	u.Write("ebb.yaml", `version: 1
stack: shop
groups:
  vms: {size: 3, provider: none, ssh: {}}
  web: {size: 3, provider: none, hosts: vms}
  kv:
    size: 1
    provider: process
    flavor: {type: etcd, tls: {auto: true, validFor: 400d}}
    snapshots: {to: snapshots}
    window: `+ebbtest.ClosedWindow()+"\n")
	u.Run("apply")
	u.Run("snapshot", "take", "kv")
	u.Run("cordon", "vms-1")
	u.Run("maintain", "vms-2")
	u.Run("scale", "kv", "3", "--in-window", "--detach")
	kv := u.Group("kv")
	b := open(t, u)
	b.see("h1", "1 group waits for its window")

	b.visit("#/stacks/shop/kv")
	b.see(".heading", "waiting")
	b.see(".why", "waits for its window, which opens")
	b.see(".facts", "Version "+kv.Instances[0].Version)
	b.see(".facts", strconv.Itoa(kv.Certificates.Expires.Year()))
	b.see(".facts", "in 399d")
	b.see(".facts", "Window opens")
	b.see(".facts", "Last snapshot")
	b.shoot("window")

	// The copied command is run as it is.
	eval[bool](b, "(navigator.clipboard.writeText = async (text) => { window.copied = text; }) && true")
	b.click(`button[aria-label^="Copy ebb rollback"]`)
	b.see("#toast", "Copied")
	u.Run(strings.Fields(eval[string](b, "copied"))[1:]...)
	b.see(".heading", "settled")

	b.click(`.facts a[href="#/snapshots/shop/kv"]`)
	b.see("tbody tr", "verified")
	b.see("tbody tr", "ebb snapshot restore shop/kv "+kv.Snapshots.Last)
	b.shoot("snapshots")
	b.visit("#/hosts")
	b.see("tbody tr", "shop/vms/vms-1 serving cordoned")
	b.see("tbody tr", "ebb maintain shop/vms/vms-2 --done")
	b.see("tbody tr", "web-2")
	b.shoot("hosts")

	u.Write("ebb.yaml", strings.Replace(u.Read("ebb.yaml"), "to: snapshots", "to: ebb.yaml/snapshots", 1))
	u.Run("update", "kv", "--yes")
	u.Expect(1, "", "snapshot", "take", "kv")
	b.visit("#/")
	b.see(".groups", "etcd "+kv.Instances[0].Version)
	b.see(".why.warning", "shop/kv: its last snapshot failed")
	b.shoot("warning")
}

func TestDashboardShowsLostHealthAndCrashes(t *testing.T) {
	t.Parallel()
	u := ebbtest.New(t)
	const spec = `version: 1
stack: shop
groups:
  api:
    size: 2
    provider: process
    units: {main: {command: [sleep, "1000"]}}
    health: {command: [sh, -c, '! cat "sick-$EBB_INSTANCE"']}
    repair: {after: never}
    poll: 1s
`
	u.Write("ebb.yaml", spec)
	u.Run("apply")
	b := open(t, u)
	b.visit("#/events")
	u.Write("sick-api-2", "its queue is full")
	b.see(".events li.warning", "shop/api/api-2 is not healthy")
	u.Run("run", "api-1", "--", "rm", u.Dir+"/sick-api-2")
	b.see(".events li", "shop/api/api-2 is healthy again")

	u.Write("ebb.yaml", spec+"  new: {size: 2, provider: process, units: {main: {command: [sh, -c, 'echo no such table; exit 3']}}, health: {command: ['false']}}\n")
	u.Run("apply", "--detach")
	b.see(".events li.warning", "has crashed 4 times")
	b.visit("#/")
	b.see("h1", "1 group needs attention")
	b.see(".groups li:first-child", "new crashing")
	b.see(".why.warning", "2 instances keep crashing")
	b.see(".why.warning", "Read its output: ebb logs shop/new/new-1")
	if n := b.count(`button[aria-label^="Roll back"]`); n > 0 {
		t.Error("a group that has never settled is offered a rollback")
	}
	b.shoot("crashing")
}

func TestDashboardTellsTheTruthOfAShrink(t *testing.T) {
	t.Parallel()
	u := newShop(t)
	u.Write("ebb.yaml", strings.Replace(shop, "settleFor: 0s", "settleFor: 0s, keepData: 367d", 1))
	u.Run("apply")
	u.Run("scale", "db", "7")
	b := open(t, u)
	b.visit("#/stacks/shop/db")
	u.Run("pause", "db")
	b.see(".buttons", "Resume")
	b.lacks("Roll back") // it is at its good spec

	u.Write("left", "9000")
	u.Try("scale", "db", "4", "--yes", "--detach") // it waits for the resume
	u.Run("resume", "db", "--detach")
	b.see(".facts", "Healthy 6 of 6 Size going to 4")
	b.see(".why", "Next to go: db-6, db-5.")
	b.see(".buttons", "Roll back")
	for _, left := range []string{"9,000", "8,000"} {
		u.Write("left", strings.ReplaceAll(left, ",", ""))
		b.see(".drain", left+" left of")
	}
	b.see(".outlook", "to go")
	b.shoot("shrink")
	u.Expect(0, "6/6 healthy, size 4, 1 draining", "status", "db")
	u.Expect(0, "Next to go: db-6, db-5.", "why", "db")

	u.Run("pause", "db")
	b.see(".outlook", "paused")
	u.Write("left", "0")
	u.Run("resume", "db")
	awaitDB(u, model.Settled, 4)
	b.visit("#/volumes")
	b.until(`/until \d+ \w+ 20\d\d [\d:]+, in 36[67]d/.test(document.querySelector('tbody tr').innerText)`)
}

func TestDashboardFitsAPhone(t *testing.T) {
	t.Parallel()
	const name = "orders-database-of-the-northern-warehouse"
	u := ebbtest.New(t)
	u.Write("ebb.yaml", strings.ReplaceAll(strings.ReplaceAll(shop, "  db:", "  "+name+":"), "[db]", "["+name+"]"))
	for file, text := range map[string]string{"fail": "", "says": "", "left": "0", "stuck": "the DNS server has refused the update of its zone"} {
		u.Write(file, text)
	}
	u.Run("apply")
	u.Run("scale", name, "2", "--yes", "--detach")
	b := open(t, u)
	b.do(chromedp.EmulateViewport(360, 640))
	// cut lists the elements that have text beyond the screen, or beyond their own box.
	const cut = `[...document.querySelectorAll('#top a, main :is(td > div, td a, .chip, .pill, h1, .groups a, .note)')].filter((e) =>
		e.getBoundingClientRect().right > innerWidth || e.clientWidth > 0 && e.scrollWidth > e.clientWidth + 1).map((e) => e.innerText)`
	for _, page := range [][3]string{
		{"cleanups", "#/cleanups", "has refused the update"}, {"volumes", "#/volumes", "until"}, {"changes", "#/changes", "done"}, {"hosts", "#/hosts", "web-1"},
		{"stacks", "#/", name}, {"group", "#/stacks/shop/" + name, name + "-3"},
	} {
		b.visit(page[1])
		b.see("main", page[2])
		if texts := eval[[]string](b, cut); len(texts) > 0 || eval[int](b, "document.documentElement.scrollWidth") > 360 {
			t.Errorf("%s does not show all of %q", page[1], texts)
		}
		b.shoot("phone-" + page[0])
	}
	u.Run("shutdown")
	b.see("#trouble", "does not answer")
	eval[bool](b, "(scrollTo(0, document.body.scrollHeight), true)")
	b.until("scrollY > 200 && Math.round(document.getElementById('trouble').getBoundingClientRect().top) === 0")
}
