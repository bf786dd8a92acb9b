//go:build real

package dashboard

import (
	"testing"

	"github.com/chromedp/chromedp/kb"

	"example.com/ebb/internal/testkit/ebbtest"
)

func TestDashboardFindsAndPages(t *testing.T) {
	t.Parallel()
	u := ebbtest.New(t)
	u.Write("ebb.yaml", "version: 1\nstack: Fleet\ngroups:\n  edge: {size: 300, provider: none}\n  Core: {size: 2, provider: none}\n")
	u.Run("apply")
	b := open(t, u)
	for _, text := range []string{"edge-217", "EDGE-217 ", " fleet/edge/edge-217"} {
		b.fill(text)
		b.until(`document.querySelector('.results:not([inert]) tbody')?.innerText.trim().startsWith('Fleet/edge/edge-217')`)
		b.fill("nothing")
		b.see("main", "Nothing matches.")
	}
	b.fill("core ")
	b.see(".groups li", "Core")
	b.see(".results:not([inert])", "Fleet/Core/Core-2")
	b.shoot("find")
	b.fill("edge-217" + kb.Enter)
	b.see(".results:not([inert])", "edge-217")
	b.press("j" + kb.Enter)
	b.see("h1", "Fleet/edge/edge-217")

	b.visit("#/stacks/Fleet/edge")
	b.see(".pager", "1–50 of 300")
	// The keys come with no pause, and the page is read before any answer can have come.
	asked := eval[[]string](b, `(async () => {
		const [asked, send, input] = [[], fetch, document.querySelector('main input')];
		window.fetch = (url, options) => asked.push(url) && send(url, options);
		input.focus();
		for (const letter of 'Edge-1 ') input.dispatchEvent(new Event('input', {data: input.value += letter}));
		const [atOnce, reachable] = [[...asked], !document.querySelector('tbody').closest('[inert]')];
		window.asked = asked;
		return reachable ? ['the old rows can be used'] : atOnce;
	})()`)
	if len(asked) > 0 {
		t.Errorf("while typing: %q", asked)
	}
	b.see(".results:not([inert]) .pager", "1–50 of 111")
	b.until("asked.filter((url) => url.includes('match=')).every((url) => url.endsWith('match=edge-1'))")
	for _, step := range [][2]string{{"last-child", "51–100 of 111"}, {"last-child", "101–111 of 111"}, {"nth-last-child(2)", "51–100 of 111"}, {"nth-last-child(3)", "1–50 of 111"}} {
		b.click(".results:not([inert]) .pager button:" + step[0])
		b.see(".results:not([inert]) .pager span", step[1])
	}
	b.see("tbody tr:first-child", "edge-1 ")

	b.visit("#/changes")
	b.fill("FLEET/EDGE ")
	b.see("tbody tr", "apply Fleet")
}
