package e2e_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/bus/bustest"
)

// browser is one tab of a headless browser.
type browser struct {
	t   *testing.T
	ctx context.Context
}

func findBrowser(t *testing.T) string {
	if named := os.Getenv("FUSELINE_BROWSER"); named != "" {
		return named
	}
	for _, name := range []string{"chromium", "chromium-browser", "google-chrome", "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	t.Skip("no Chromium or Chrome is installed; FUSELINE_BROWSER can name one")
	return ""
}

// unusedFeatures are parts of the browser around the page, which cost CPU to start.
// The list replaces chromedp's own, so it begins with that.
const unusedFeatures = "Translate,BlinkGenPropertyTrees," +
	"WebUIOmniboxPopup,WebUIOmniboxAimPopup,WebUIReloadButton,InitialWebUI,SpareRendererForSitePerProcess,OptimizationHints,MediaRouter"

// shared is the one browser process, which is slow to start. It runs while any test has a tab in it.
var shared struct {
	sync.Mutex
	users int
	ctx   context.Context
	stop  func()
}

func sharedBrowser(t *testing.T) context.Context {
	path := findBrowser(t)
	shared.Lock()
	defer shared.Unlock()
	if shared.users == 0 {
		options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(path), chromedp.NoSandbox, chromedp.DisableGPU,
			chromedp.WSURLReadTimeout(2*bustest.Patience), chromedp.Flag("no-proxy-server", true),
			chromedp.Flag("disable-software-rasterizer", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-features", unusedFeatures))
		ctx, stopProcess := chromedp.NewExecAllocator(context.Background(), options...)
		ctx, closeFirstTab := chromedp.NewContext(ctx)
		shared.ctx, shared.stop = ctx, func() {
			closeFirstTab()
			stopProcess()
		}
		if err := chromedp.Do(ctx); err != nil {
			shared.stop()
			t.Fatalf("start the browser: %v", err)
		}
	}
	shared.users++
	t.Cleanup(func() {
		shared.Lock()
		defer shared.Unlock()
		if shared.users--; shared.users == 0 {
			shared.stop()
		}
	})
	return shared.ctx
}

// newBrowser opens a tab in a window of its own. It fails the test on any exception, or
// breach of the page's security policy.
func newBrowser(t *testing.T) *browser {
	ctx, closeTab := chromedp.NewContext(sharedBrowser(t))
	var listening sync.WaitGroup
	t.Cleanup(func() {
		closeTab()
		listening.Wait()
	})
	if err := chromedp.Do(ctx); err != nil {
		t.Fatalf("open a tab: %v", err)
	}
	messages := chromedp.Console(ctx)
	listening.Go(func() {
		for m, err := range messages {
			if err != nil {
				return
			}
			if m.IsException() || m.Type == "error" && m.Source != "network" {
				t.Errorf("the browser reports: %s", m)
			}
		}
	})
	b := &browser{t, ctx}
	b.resize(1360, 900)
	return b
}

func attempt[T any](b *browser, action chromedp.Action[T]) (T, error) {
	ctx, cancel := context.WithTimeout(b.ctx, bustest.Patience)
	defer cancel()
	return chromedp.Run(ctx, action)
}

func perform[T any](b *browser, action chromedp.Action[T]) T {
	b.t.Helper()
	result, err := attempt(b, action)
	if err != nil {
		b.t.Fatal(err)
	}
	return result
}

func (b *browser) open(url string) {
	b.t.Helper()
	perform(b, chromedp.Navigate(url))
}

func (b *browser) resize(width, height int64) {
	b.t.Helper()
	perform(b, chromedp.EmulateViewport(width, height))
}

func (b *browser) scheme(name string) {
	b.t.Helper()
	features := []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: name}}
	if _, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: features}); err != nil {
		b.t.Fatal(err)
	}
}

// await waits for an expression to be true, through any reloading of the page.
func (b *browser) await(expression string) {
	b.t.Helper()
	for began := time.Now(); ; bus.Pause(b.ctx, 100*time.Millisecond) {
		holds, err := attempt(b, chromedp.Evaluate[bool]("Boolean("+expression+")"))
		if holds {
			return
		}
		if time.Since(began) > bustest.Patience {
			b.t.Fatalf("never true: %s (%v). The page reads:\n%s", expression, err, b.text("body"))
		}
	}
}

func (b *browser) text(selector string) string {
	b.t.Helper()
	return perform(b, chromedp.Evaluate[string](fmt.Sprintf("document.querySelector(%q).innerText", selector)))
}

// sees waits until an element is in view and its text matches a pattern.
func (b *browser) sees(selector, pattern string) {
	b.t.Helper()
	b.await(fmt.Sprintf("[...document.querySelectorAll(%q)].some(e => e.checkVisibility() && new RegExp(%q, 's').test(e.innerText))", selector, pattern))
}

func (b *browser) keys(keys ...string) {
	b.t.Helper()
	perform(b, chromedp.KeyEvent(strings.Join(keys, "")))
}

func focusIsOn(selector string) string {
	return fmt.Sprintf("document.activeElement.matches(%q)", selector)
}

// tabTo presses Tab until it reaches an element. The tests have no mouse.
func (b *browser) tabTo(selector string) {
	b.t.Helper()
	b.await(fmt.Sprintf("document.querySelector(%q)?.checkVisibility()", selector))
	for range 120 {
		if perform(b, chromedp.Evaluate[bool](focusIsOn(selector))) {
			return
		}
		b.keys(kb.Tab)
	}
	b.t.Fatalf("Tab never reaches %s", selector)
}

func (b *browser) press(selector string) {
	b.t.Helper()
	b.tabTo(selector)
	b.keys(kb.Enter)
}

// fill replaces a field's text: tabbing into a field selects it.
func (b *browser) fill(selector, text string) {
	b.t.Helper()
	b.tabTo(selector)
	b.keys(text)
}

// act takes the nth action of the dialog that is open.
func (b *browser) act(nth int, reason string) {
	b.t.Helper()
	b.tabTo("dialog[open] [name=choice]")
	b.keys(" ", strings.Repeat(kb.ArrowDown, nth), kb.Tab, reason, kb.Enter)
}

// look checks that the page fits a phone, and keeps pictures of it in the
// folder that FUSELINE_SCREENSHOTS names, if any.
func (b *browser) look(name string) {
	b.t.Helper()
	dir := os.Getenv("FUSELINE_SCREENSHOTS")
	capture := func(suffix string) {
		if dir == "" {
			return
		}
		if err := os.WriteFile(filepath.Join(dir, name+suffix+".png"), perform(b, chromedp.FullScreenshot(100)), 0o600); err != nil {
			b.t.Fatal(err)
		}
	}
	b.scheme("light")
	capture("")
	b.scheme("dark")
	b.resize(360, 740)
	if over := perform(b, chromedp.Evaluate[int]("document.documentElement.scrollWidth - innerWidth")); over > 0 {
		b.t.Errorf("%s is %d pixels too wide for a phone", name, over)
	}
	capture("-narrow-dark")
	b.resize(1360, 900)
}
