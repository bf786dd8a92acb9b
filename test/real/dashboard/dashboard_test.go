//go:build real

package dashboard

import (
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"example.com/ebb/internal/api"
	"example.com/ebb/internal/core/model"
	"example.com/ebb/internal/testkit/ebbtest"
)

// shop has a group whose drain reports what the file left says, and fails with what the file fail says.
const shop = `version: 1
stack: shop
vars: {deadline: 10m, version: "1"}
groups:
  vms: {size: 2, provider: none}
  web: {size: 3, provider: none, hosts: vms, needs: [db]}
  db:
    size: 3
    provider: process
    volumes: [data]
    units:
      main: {command: [sh, -c, 'cat fail; exec tail -F says'], env: {VERSION: "${var.version}"}}
    hooks: {drain: [sh, -c, 'if [ -s fail ]; then cat fail >&2; exit 1; fi; cat left']}
    cleanups: {dns: [sh, -c, '[ ! -s stuck ] || { cat stuck >&2; exit 1; }']}
    update: {strategy: replace, readyFor: 0s, canary: 1}
    removal: {settleFor: 0s}
    deadline: ${var.deadline}
`

func newShop(t *testing.T, vars ...string) *ebbtest.User {
	u := ebbtest.New(t)
	u.Write("ebb.yaml", shop)
	for name, text := range map[string]string{"fail": "", "says": "", "left": "0"} {
		u.Write(name, text)
	}
	u.Run(append([]string{"apply"}, vars...)...)
	return u
}

func awaitDB(u *ebbtest.User, state model.State, instances int) {
	u.T.Helper()
	u.Await("db to be "+string(state), func() bool {
		g := u.Group("db")
		return g.State == state && len(g.Instances) == instances
	})
}

func TestDashboardFollowsAShrinkLive(t *testing.T) {
	u := newShop(t)
	b := open(t, u)
	b.see("h1", "All is at rest")
	b.click(`h2 a[href="#/stacks/shop"]`)
	b.see(".host", "vms-1 web-1 web-3")
	b.see(".host", "vms-2 web-2")
	if edges := eval[string](b, "[...document.querySelectorAll('g.edge title')].map((e) => e.textContent).sort().join()"); edges != "web needs db,web runs on vms" {
		t.Errorf("the arrows are %q", edges)
	}
	b.click(`.map a[href="#/stacks/shop/db"]`)
	b.see(".pipeline .serving", "db-1 db-2 db-3")

	u.Write("left", "9000")
	u.Write("stuck", "the DNS server is down")
	u.Run("scale", "db", "2", "--yes", "--detach")
	b.see(".pipeline li.draining", "db-3")
	b.see(".why", "db-3 waits for its drain, with 9000 left")
	u.Write("left", "4500")
	b.see(".drain", "4,500 left of 9,000")
	b.do(chromedp.Reload())
	b.see(".drain", "4,500 left of 9,000")
	// The scale ends at 10,000, and the line runs on from the last count to now.
	b.until(`/^M0.00,10.00L[\d.]+,55.00H100$/.test(document.querySelector('.plot .line').getAttribute('d'))`)

	b.click(`button[aria-label="Pause shop/db"]`)
	awaitDB(u, model.Paused, 3)
	u.Write("left", "0")
	b.click(`button[aria-label="Resume shop/db"]`)
	b.see("dialog li", "destroy db-3; volume data is kept for 7dcannot be undone")
	b.click("dialog button.grave")
	b.see(".pipeline li.cleaning", "db-3")
	b.visit("#/cleanups")
	b.see("tr", "the DNS server is down")
	u.Write("stuck", "")
	b.see("main", "Nothing is left to clean up.")
	awaitDB(u, model.Settled, 2)

	b.visit("#/volumes")
	b.see("tr", "shop/db/db-3")
	if rows := b.count("tbody tr"); rows != 1 {
		t.Errorf("%d volumes are shown as retained", rows)
	}
	b.visit("#/change/2")
	b.see(".timeline", "db-3")
	if lanes, bars := b.count(".lane"), b.count(".bar.draining"); lanes != 1 || bars != 1 {
		t.Errorf("the shrink's timeline has %d lanes and %d drains", lanes, bars)
	}
	b.visit("#/stacks/shop/db/db-3")
	b.see(".heading", "removed")
	b.visit("#/stacks/shop/db/db-1")
	u.Write("says", "written just now\n")
	b.see(".log", "written just now")

	u.Run("shutdown")
	b.see("#trouble", "The controller does not answer")
	if pid := u.ControllerPID(); pid != 0 {
		t.Errorf("the page has started a controller, process %d", pid)
	}
	u.Run("status")
	b.see("#link", "Live")
	b.stop()
	b.see("#trouble", "ebb ui does not answer")
}

func TestDashboardByKeyboard(t *testing.T) {
	u := newShop(t)
	u.Expect(6, "canary", "apply", "--var", "version=2", "--yes")
	b := open(t, u)
	b.see("h1", "1 group needs attention")
	b.press("/we" + kb.Enter)
	b.until("document.querySelectorAll('.groups li').length === 1")
	b.press("j" + kb.Enter)
	b.see("h1", "shop/db")
	b.press("u")
	b.see("h2", "Links")
	b.press("gs")
	b.see("h1", "attention")

	// Enter twice agrees to nothing, and the focus stays where it was while the page changes.
	const rollBack = `button[aria-label="Roll back shop/db"]`
	b.tabTo(rollBack)
	b.press(kb.Enter)
	b.see("dialog", "cannot be undone")
	b.press(kb.Enter)
	u.Run("scale", "web", "4", "--yes")
	b.see(".groups li", "4 / 4")
	b.until("document.activeElement.matches(%q + ':not([aria-busy])')", rollBack)
	awaitDB(u, model.Paused, 3)

	// What is agreed to is the plan that was shown, and no later one.
	b.press(kb.Enter)
	b.see("dialog li", "destroy db-4")
	u.Expect(6, "paused", "scale", "db", "4", "--yes")
	b.tabTo("dialog button.grave")
	b.press(kb.Enter)
	b.see("dialog", "Things have changed")
	b.tabTo("dialog button.grave")
	b.press(kb.Enter)
	b.see("h1", "All is at rest")
	g, changes := u.Group("db"), ebbtest.JSON[api.Changes](u, "changes").Changes
	if last := changes[len(changes)-1]; last.Kind != "rollback" || changes[len(changes)-2].Kind != "scale" || g.Counts.Outdated > 0 || g.Size != 3 {
		t.Errorf("the last change is %+v, and the group %+v", last, g)
	}

	const background = "getComputedStyle(document.body).backgroundColor"
	light := eval[string](b, background)
	b.press("t")
	b.do(chromedp.Reload())
	b.until(background+" !== %q", light)
	b.press("?")
	b.see("dialog", "Next row")
	b.press(kb.Escape + "ge")
	b.see(".events", "rollback shop/db")
}

func TestDashboardShowsHostileTextAsText(t *testing.T) {
	const markup = `<img src=x onerror=faults.push(1)></pre><script>faults.push(2)</script>`
	const shown = markup + `\x1b[2J\u202e`
	u := newShop(t, "--var", "deadline=3s")
	hostile := markup + "\x1b[2J\u202e" + strings.Repeat("W", 300) + "\n"
	u.Write("says", hostile)
	u.Write("fail", hostile)
	u.Expect(4, "halted", "scale", "db", "2", "--yes")
	b := open(t, u)
	b.do(chromedp.EmulateViewport(360, 700))
	for _, place := range []string{"#/events", "#/stacks/shop/db", "#/stacks/shop/db/db-1", "#/change/2", "#/stacks/shop", "#/"} {
		b.visit(place)
		b.see("main", shown)
		if n, width := b.count("main img, main script"), eval[int](b, "document.documentElement.scrollWidth"); n > 0 || width > 360 {
			t.Errorf("%s has %d elements of the hook's, and is %d pixels wide", place, n, width)
		}
	}
	if first := eval[string](b, "document.title + ' ' + document.querySelector('.groups a').textContent"); first != "1 halted · ebb db" {
		t.Errorf("the title and the first group are %q", first)
	}
	b.visit("#/stacks/%3Cimg%20src=x%3E")
	b.see("main", "There is no <img src=x>.")

	// The browser itself refuses markup, should the page ever pass it any.
	if !eval[bool](b, "(() => { try { document.body.innerHTML = '<b>'; return false; } catch { return true; } })()") {
		t.Error("the page's policy allows innerHTML")
	}
	if strings.Contains(eval[string](b, "location.href"), "token") {
		t.Error("the token has stayed in the address bar")
	}
	eval[bool](b, "localStorage.clear() ?? true")
	b.do(chromedp.Reload())
	b.see("h1", "This page needs its token")
}

// The page is quick because what it fetches and draws is bounded. Its speed is not timed here.
func TestDashboardAtAHundredThousandInstances(t *testing.T) {
	u := ebbtest.New(t)
	u.Write("ebb.yaml", "version: 1\nstack: fleet\ngroups:\n  edge: {size: 100000, provider: none}\n")
	b := open(t, u)
	b.see("h1", "No stacks yet")
	u.Run("apply")
	b.see(".groups", "100,000 / 100,000")
	b.visit("#/change/1")
	b.until("document.querySelector('.bar.serving').title.startsWith('100,000 instances')")
	for _, place := range []string{"#/stacks/fleet", "#/change/1", "#/events", "#/stacks/fleet/edge"} {
		eval[bool](b, "performance.clearResourceTimings() ?? true")
		b.visit(place)
		largest := eval[int](b, "Math.max(...performance.getEntriesByType('resource').map((r) => r.decodedBodySize))")
		if elements := b.count("main *"); elements > 1500 || largest > 200_000 {
			t.Errorf("%s has %d elements, and fetched an answer of %d bytes", place, elements, largest)
		}
	}
	b.click(".pager button:last-child")
	b.see("tbody tr:first-child", "edge-51 ")
	b.press("/e-9999")
	b.see("tbody tr:last-child", "edge-99999 ")
	b.until("document.querySelectorAll('.results:not([inert]) tbody a[href*=edge-]').length === 11")
	b.press(kb.Enter + "jj" + kb.Enter)
	b.see("h1", "fleet/edge/edge-99990")
}
