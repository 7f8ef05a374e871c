package main

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/fuseline/fuseline/bench/internal/load"
	"github.com/fuseline/fuseline/lanes"
)

const (
	panelWidth, panelHeight = 320, 300
	plotLeft, plotRight     = 56, 304
	plotTop, plotBottom     = 40, 220
)

// These stay apart for readers who are colour-blind.
var (
	classColours   = [lanes.Classes]string{"#d55e00", "#0072b2", "#009e73", "#cc79a7"}
	serviceColours = []string{"#111111", "#999999", "#e69f00", "#56b4e9"}
)

type series struct {
	name, colour string
	values       []float64 // one for each step; NaN leaves it out
}

type panel struct {
	title, unit string
	ticks       []float64 // the first and the last are the ends of the axis
	logarithmic bool
	slo         float64   // marked, unless 0
	steps       []float64 // the loads, rising
	series      []series
}

// drawCurve renders each service's runs as an SVG. Fuseline is the first.
func drawCurve(steps []float64, services []string, runs [][]measurement) []byte {
	sloMS := load.SLO.Seconds() * 1000
	latency := panel{title: "P99 of admitted requests", unit: " ms", slo: sloMS}
	shed := panel{title: "Requests shed", unit: "%", ticks: []float64{0, 25, 50, 75, 100}}
	beside := panel{title: "P99 beside the peers", unit: " ms", slo: sloMS, logarithmic: true, ticks: []float64{20, 50, 200, 1000, 3000}}
	highest := sloMS
	for class := range lanes.Class(lanes.Classes) {
		name, colour := className(class), classColours[class]
		p99s := byStep(steps, runs[0], func(s load.Selection) float64 { return p99MS(s.Class(class)) })
		latency.series = append(latency.series, series{name, colour, p99s})
		shed.series = append(shed.series, series{name, colour, byStep(steps, runs[0], func(s load.Selection) float64 { return 100 * s.Class(class).Stats().Shed })})
		highest = slices.Max(append(slices.DeleteFunc(slices.Clone(p99s), math.IsNaN), highest))
	}
	for i := range 6 {
		latency.ticks = append(latency.ticks, float64(i)*20*math.Ceil(highest/100))
	}
	for i, name := range services {
		beside.series = append(beside.series, series{name, serviceColours[i], byStep(steps, runs[i], p99MS)})
	}

	var svg bytes.Buffer
	panels := []panel{latency, shed, beside}
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" font-family="sans-serif" font-size="11" role="img">
<title>P99 and shed rate for each class, against load</title>
<rect width="100%%" height="100%%" fill="white"/>
`, len(panels)*panelWidth, panelHeight)
	for i, p := range panels {
		fmt.Fprintf(&svg, "<g transform=\"translate(%d)\">\n", i*panelWidth)
		p.steps = steps
		p.drawAxes(&svg)
		p.drawSeries(&svg)
		svg.WriteString("</g>\n")
	}
	svg.WriteString("</svg>\n")
	return svg.Bytes()
}

// byStep gives a figure's median over the runs, for each step.
func byStep(steps []float64, runs []measurement, figure func(load.Selection) float64) (values []float64) {
	for _, times := range steps {
		var figures []float64
		for _, m := range runs {
			figures = append(figures, figure(m.Step(stepName(times))))
		}
		values = append(values, median(figures, target{}))
	}
	return values
}

func p99MS(s load.Selection) float64 {
	if p99 := s.Stats().P99; p99 != load.Never {
		return p99.Seconds() * 1000
	}
	return math.NaN()
}

func (p panel) plotX(times float64) float64 {
	return plotLeft + (plotRight-plotLeft)*(times-p.steps[0])/cmp.Or(p.steps[len(p.steps)-1]-p.steps[0], 1)
}

func (p panel) plotY(value float64) float64 {
	low, high := p.ticks[0], p.ticks[len(p.ticks)-1]
	value = min(max(value, low), high)
	if p.logarithmic {
		value, low, high = math.Log(value), math.Log(low), math.Log(high)
	}
	return plotBottom - (plotBottom-plotTop)*(value-low)/(high-low)
}

func (p panel) drawAxes(svg *bytes.Buffer) {
	text := func(x, y float64, attributes, content string) {
		fmt.Fprintf(svg, "<text x=\"%.1f\" y=\"%.1f\" %s>%s</text>\n", x, y, attributes, content)
	}
	rule := func(value float64, attributes string) {
		fmt.Fprintf(svg, "<path d=\"M%d %.1fH%d\" %s/>\n", plotLeft, p.plotY(value), plotRight, attributes)
	}
	text(plotLeft, 22, `font-size="13" font-weight="bold"`, p.title)
	for _, tick := range p.ticks {
		rule(tick, `stroke="#e4e4e4"`)
		text(plotLeft-6, p.plotY(tick)+4, `text-anchor="end" fill="#555"`, fmt.Sprintf("%g%s", tick, p.unit))
	}
	if p.slo > 0 {
		rule(p.slo, `stroke="#555" stroke-dasharray="4 3"`)
		text(plotRight, p.plotY(p.slo)-4, `text-anchor="end" fill="#555"`, "SLO")
	}
	for _, times := range p.steps {
		text(p.plotX(times), plotBottom+16, `text-anchor="middle" fill="#555"`, fmt.Sprintf("%g×", times))
	}
	text((plotLeft+plotRight)/2, plotBottom+32, `text-anchor="middle" fill="#555"`, "load, in multiples of capacity")
}

func (p panel) drawSeries(svg *bytes.Buffer) {
	for i, s := range p.series {
		var points string
		for step, value := range s.values {
			if !math.IsNaN(value) {
				x, y := p.plotX(p.steps[step]), p.plotY(value)
				points += fmt.Sprintf("%.1f,%.1f ", x, y)
				fmt.Fprintf(svg, "<circle cx=\"%.1f\" cy=\"%.1f\" r=\"2.5\" fill=%q/>\n", x, y, s.colour)
			}
		}
		fmt.Fprintf(svg, "<polyline points=%q fill=\"none\" stroke=%q stroke-width=\"2\"/>\n", points, s.colour)
		x, y := 16+76*i, plotBottom+58
		fmt.Fprintf(svg, "<path d=\"M%d %dh12\" stroke=%q stroke-width=\"3\"/><text x=\"%d\" y=\"%d\">%s</text>\n", x, y-4, s.colour, x+15, y, s.name)
	}
}
