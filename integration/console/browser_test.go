// Package console uses the web console in real Chromium.
package console

import (
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"

	"github.com/spout/spout/integration/internal/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

var chromium = sync.OnceValues(exec.Command(filepath.Join(harness.Root(), "scripts", "chromium")).Output)

// A page is the one tab of a browser. The test fails if a script throws or breaks the content security policy.
type page struct {
	t   *testing.T
	ctx context.Context
}

func newPage(t *testing.T) page {
	t.Helper()
	path, err := chromium()
	if err != nil {
		t.Fatalf("scripts/chromium: %v", err)
	}
	// Chromium's sandbox does not start as root, which CI is.
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(strings.TrimSpace(string(path))), chromedp.NoSandbox,
		chromedp.WindowSize(1280, 900), chromedp.StartTimeout(harness.Patience))
	allocator, stopBrowser := chromedp.NewExecAllocator(t.Context(), options...)
	ctx, closeTab := chromedp.NewContext(allocator)
	messages := chromedp.Console(ctx)
	var listening sync.WaitGroup
	listening.Go(func() {
		for m, err := range messages {
			if err != nil {
				return
			}
			if m.IsException() || m.Source == "security" {
				t.Errorf("the page reports: %v", m)
			}
		}
	})
	t.Cleanup(func() {
		closeTab()
		stopBrowser()
		listening.Wait()
	})
	return page{t, ctx}
}

func run[T any](p page, action chromedp.Action[T]) T {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.ctx, harness.Patience)
	defer cancel()
	value, err := chromedp.Run(ctx, action)
	if err != nil {
		p.t.Fatal(err)
	}
	return value
}

func eval[T any](p page, script string) T {
	p.t.Helper()
	return run(p, chromedp.Evaluate[T](script, chromedp.EvalAwaitPromise))
}

// open loads the page anew, as from a link that someone has shared.
func (p page) open(url string) {
	p.t.Helper()
	run(p, chromedp.Steps(chromedp.Navigate("about:blank"), chromedp.Navigate(url)))
}

func textOf(selector string) chromedp.Action[string] {
	return chromedp.Evaluate[string](fmt.Sprintf(`document.querySelector(%q)?.innerText ?? ""`, selector))
}

func (p page) text(selector string) string {
	p.t.Helper()
	return run(p, textOf(selector))
}

// await waits until an element shows each text.
func (p page) await(selector string, texts ...string) {
	p.t.Helper()
	harness.Eventually(p.t, "the page", func() error {
		shown, err := chromedp.Run(p.ctx, textOf(selector))
		if err != nil {
			return err // as while it navigates
		}
		for _, text := range texts {
			if !strings.Contains(shown, text) {
				return fmt.Errorf("%s lacks %q in:\n%s", selector, text, shown)
			}
		}
		return nil
	})
}

// press clicks the first button with that label.
func (p page) press(label string) {
	p.t.Helper()
	p.await("body", label)
	run(p, chromedp.Click(fmt.Sprintf(`(//button[normalize-space()=%q])[1]`, label)))
}

// shortcut presses a key as a keyboard does: KeyEvent would type it even if the page has taken it.
func (p page) shortcut(key string) {
	p.t.Helper()
	if _, err := chromedp.Call(p.ctx, input.DispatchKeyEvent, input.DispatchKeyEventParams{Type: "keyDown", Key: key, Text: key}); err != nil {
		p.t.Fatal(err)
	}
}

func (p page) keys(keys string) {
	p.t.Helper()
	run(p, chromedp.KeyEvent(keys))
}

// execute goes through with the preview in the dialog, and closes it.
func (p page) execute(outcome string) {
	p.t.Helper()
	run(p, chromedp.Click(chromedp.CSS("[data-execute]")))
	p.await("dialog", outcome)
	p.press("Close")
}

// addressOf waits for a console that was started with --json to say where it is.
func addressOf(t *testing.T, console *harness.Process) string {
	t.Helper()
	var announced struct{ URL string }
	harness.Eventually(t, "the console's address", func() error { return json.Unmarshal([]byte(console.Stdout()), &announced) })
	return announced.URL
}

func startConsole(t *testing.T, k *harness.Cluster, flags ...string) string {
	t.Helper()
	return addressOf(t, k.StartSpout(t, append([]string{"console", "--listen", "0", "--interval", "250ms", "--json"}, flags...)...))
}
