package app

import "github.com/fuseline/fuseline/internal/unheard"

// wireUnheard needs the runner. The reporter stops after the fuser and the jobs,
// so that it stores their last counts.
func (w *wiring) wireUnheard() {
	w.unheard = unheard.NewReporter(w.env, w.jobs, w.runner)
	w.add(stageSupport, "unheard", w.unheard.Run)
}
