//go:build real

// Package dashboard tests `ebb ui` in Chromium, against the real binary.
package dashboard

import (
	"bufio"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"example.com/ebb/internal/testkit/ebbtest"
	"example.com/ebb/internal/testkit/testbed"
)

func TestMain(m *testing.M) { ebbtest.Main(m) }

var screenshots = flag.String("screenshots", "", "a folder in which to save pictures of the pages")

// tab is a browser's one tab, on the dashboard of one user.
type tab struct {
	t   *testing.T
	ctx context.Context
	// url is what `ebb ui` has printed, and stop ends that command.
	url  string
	stop func()
}

// recordFaults runs before the page does.
const recordFaults = `
window.faults = [];
addEventListener('error', (e) => faults.push(e.message ?? 'cannot load a file'), true);
addEventListener('unhandledrejection', (e) => faults.push(String(e.reason?.stack)));
addEventListener('securitypolicyviolation', (e) => faults.push(e.violatedDirective + ' ' + e.blockedURI));`

// open starts `ebb ui`, and opens its address. An error in the page fails the test.
func open(t *testing.T, u *ebbtest.User) *tab {
	t.Helper()
	options := slices.Concat(chromedp.DefaultExecAllocatorOptions[:], []chromedp.ExecAllocatorOption{
		chromedp.ExecPath(testbed.Tool(t, "chromium")), chromedp.WindowSize(1200, 900), chromedp.DisableGPU,
		chromedp.StartTimeout(ebbtest.Timeout), chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
	})
	b := &tab{t: t}
	b.url, b.stop = serve(t, u)
	allocator, closeBrowser := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(closeBrowser)
	b.ctx, _ = chromedp.NewContext(allocator) // it ends with the browser
	b.do(command(page.AddScriptToEvaluateOnNewDocument, page.AddScriptToEvaluateOnNewDocumentParams{Source: recordFaults}), chromedp.Navigate(b.url))
	t.Cleanup(func() {
		if faults := eval[[]string](b, "faults"); len(faults) > 0 {
			t.Errorf("the page had faults: %q", faults)
		}
	})
	b.see("#link", "Live")
	return b
}

func serve(t *testing.T, u *ebbtest.User) (url string, stop func()) {
	t.Helper()
	cmd := u.Command(context.Background(), "ui")
	out, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	stop = func() {
		if cmd.Process.Signal(os.Interrupt) == nil && cmd.Wait() != nil {
			t.Errorf("ebb ui ended with %v", cmd.ProcessState)
		}
	}
	t.Cleanup(stop)
	if url, err = bufio.NewReader(out).ReadString('\n'); err != nil {
		t.Fatalf("ebb ui printed no address: %v", err)
	}
	return strings.TrimSpace(url), stop
}

func (b *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	if err := chromedp.Do(b.ctx, steps...); err != nil {
		b.t.Fatal(err)
	}
}

// eval returns the value of an expression, with the arguments put in as strings.
func eval[T any](b *tab, expression string, args ...string) T {
	b.t.Helper()
	for _, arg := range args {
		quoted, _ := json.Marshal(arg)
		expression = strings.Replace(expression, "%q", string(quoted), 1)
	}
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[T](expression, chromedp.EvalAwaitPromise))
	if err != nil {
		b.t.Fatalf("%s: %v", expression, err)
	}
	return value
}

// until waits for an expression to be true.
func (b *tab) until(expression string, args ...string) {
	b.t.Helper()
	testbed.Until(b.t, func() error {
		if eval[bool](b, "Boolean("+expression+")", args...) {
			return nil
		}
		return fmt.Errorf("waited in vain for %s %q on this page:\n%s", expression, args, eval[string](b, "document.body.innerText"))
	})
}

// see waits until an element shows the text. All white space counts as one space.
func (b *tab) see(selector, text string) {
	b.t.Helper()
	b.until(`[...document.querySelectorAll(%q)].some((e) => e.checkVisibility() && (e.innerText ?? e.textContent).replace(/\s+/g, ' ').includes(%q))`, selector, text)
}

func (b *tab) count(selector string) int {
	b.t.Helper()
	return eval[int](b, "document.querySelectorAll(%q).length", selector)
}

func (b *tab) visit(place string) {
	b.t.Helper()
	eval[bool](b, `new Promise((done) => { addEventListener('hashchange', () => done(true), {once: true}); location.hash = %q; })`, place)
	b.until("document.querySelector('main:not([aria-busy]) .page')")
}

// aim returns the middle of an element, and has the next click do nothing unless it lands on that.
const aim = `((selector) => {
	window.hit = false;
	window.onTarget ??= (click) => {
		window.hit = Boolean(click.target.closest(window.aimedAt));
		if (!window.hit) { click.preventDefault(); click.stopPropagation(); }
	};
	window.aimedAt = selector;
	addEventListener('click', onTarget, {capture: true, once: true});
	const e = document.querySelector(selector);
	e?.scrollIntoView({block: 'center'});
	const r = e?.getBoundingClientRect() ?? new DOMRect();
	return [r.x + r.width / 2, r.y + r.height / 2];
})(%q)`

// click presses the mouse on the first element that a selector finds, and again if a live page has moved it meanwhile.
func (b *tab) click(selector string) {
	b.t.Helper()
	b.until("document.querySelector(%q)", selector)
	testbed.Until(b.t, func() error {
		at := eval[[2]float64](b, aim, selector)
		if b.do(chromedp.MouseClickXY(at[0], at[1])); !eval[bool](b, "hit") {
			return fmt.Errorf("no click reaches %s", selector)
		}
		return nil
	})
}

// press sends each key's character with its way down, as a keyboard does, so that a page which takes
// the key keeps the character from being typed.
func (b *tab) press(keys string) {
	b.t.Helper()
	for _, key := range keys {
		events := kb.Encode(key)
		down, up := events[0], events[len(events)-1]
		down.Text = events[1].Text
		b.do(command(input.DispatchKeyEvent, *down), command(input.DispatchKeyEvent, *up))
	}
}

// command is one of the DevTools protocol.
func command[P, R any](method cdp.Command[P, R], params P) chromedp.Action[chromedp.Void] {
	return chromedp.Func(func(ctx context.Context, target *chromedp.Target) error {
		_, err := cdp.Call(ctx, target, method, params)
		return err
	})
}

// tabTo presses Tab until the focus is on an element that the selector finds.
func (b *tab) tabTo(selector string) {
	b.t.Helper()
	b.until("document.querySelector(%q)", selector)
	for presses := 0; !eval[bool](b, "document.activeElement.matches(%q)", selector); presses++ {
		if presses == 100 {
			b.t.Fatalf("Tab does not lead to %s", selector)
		}
		b.press(kb.Tab)
	}
}

// shoot saves a picture of the whole page, if the flag asks for those.
func (b *tab) shoot(name string) {
	b.t.Helper()
	if *screenshots == "" {
		return
	}
	eval[bool](b, "Promise.allSettled(document.getAnimations().map((a) => a.finished)).then(() => true)")
	picture, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
	if err == nil {
		err = os.WriteFile(filepath.Join(*screenshots, name+".png"), picture, 0o644)
	}
	if err != nil {
		b.t.Fatal(err)
	}
}

// lacks fails if the page shows the text now.
func (b *tab) lacks(text string) {
	b.t.Helper()
	if shown := eval[string](b, "document.body.innerText"); strings.Contains(shown, text) {
		b.t.Errorf("the page shows %q:\n%s", text, shown)
	}
}

// fill puts the focus in the filter, and types over what it has.
func (b *tab) fill(text string) {
	b.t.Helper()
	b.until("(document.querySelector('main input').select() ?? true) && (document.querySelector('main input').focus() ?? true)")
	b.press(text)
}
