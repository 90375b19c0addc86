//go:build system

package bench

import (
	"bytes"
	"fmt"
	"math"
	"strings"
)

// A curve is one kind of topic at rising rates.
type curve struct {
	name   string
	points []point
}

// A point's latencies are in milliseconds.
type point struct{ mibPerSecond, p50, p99 float64 }

// The edges of the plot's grid, in pixels.
const plotLeft, plotRight, plotTop, plotBottom = 70, 620, 60, 310

// The picture has its own background, so it can be read even where the page's
// theme is not the system's.
const plotHead = `<svg xmlns="http://www.w3.org/2000/svg" width="640" height="360" viewBox="0 0 640 360" font-family="sans-serif" font-size="13">
<title>Latency of acknowledgement against throughput</title>
<style>
rect{fill:#fff}text{fill:#222}line{stroke:#ddd}polyline{fill:none;stroke-width:2}
.c0{stroke:#0b62c4;fill:#0b62c4}.c1{stroke:#b85400;fill:#b85400}
@media (prefers-color-scheme:dark){rect{fill:#14171c}text{fill:#ddd}line{stroke:#383e47}
.c0{stroke:#62aeff;fill:#62aeff}.c1{stroke:#ffa657;fill:#ffa657}}
</style>
<rect width="640" height="360" rx="6"/>
<text x="345" y="349" text-anchor="middle">MiB/s acknowledged</text>
<text transform="translate(18 185) rotate(-90)" text-anchor="middle">acknowledgement, ms</text>
<text x="620" y="24" text-anchor="end">solid: p50</text>
<text x="620" y="44" text-anchor="end">dashed: p99</text>
`

// plot draws two curves as SVG, with latency on a logarithmic scale.
func plot(first, second curve) []byte {
	const rateStep = 50
	curves := []curve{first, second}
	maxRate, low, high := 0.0, math.Inf(1), math.Inf(-1)
	for _, c := range curves {
		for _, p := range c.points {
			maxRate = max(maxRate, math.Ceil(p.mibPerSecond/rateStep)*rateStep)
			low, high = min(low, math.Floor(math.Log10(p.p50))), max(high, math.Floor(math.Log10(p.p99))+1)
		}
	}
	x := func(rate float64) float64 { return plotLeft + (plotRight-plotLeft)*rate/maxRate }
	y := func(ms float64) float64 { return plotBottom - (plotBottom-plotTop)*(math.Log10(ms)-low)/(high-low) }

	out := bytes.NewBufferString(plotHead)
	for rate := 0.0; rate <= maxRate; rate += rateStep {
		fmt.Fprintf(out, `<line x1="%.0[1]f" x2="%.0[1]f" y1="%d" y2="%d"/>`, x(rate), plotTop, plotBottom)
		fmt.Fprintf(out, `<text x="%.0f" y="%d" text-anchor="middle">%g</text>`+"\n", x(rate), plotBottom+18, rate)
	}
	for power := low; power <= high; power++ {
		for _, ms := range []float64{math.Pow(10, power), 3 * math.Pow(10, power)} {
			if ms <= math.Pow(10, high) {
				fmt.Fprintf(out, `<line y1="%.0[1]f" y2="%.0[1]f" x1="%d" x2="%d"/>`, y(ms), plotLeft, plotRight)
				fmt.Fprintf(out, `<text x="%d" y="%.0f" text-anchor="end">%.5g</text>`+"\n", plotLeft-8, y(ms)+4, ms)
			}
		}
	}
	for i, c := range curves {
		var p50, p99 []string
		fmt.Fprintf(out, `<g class="c%d"><circle cx="%d" cy="%d" r="5"/>`, i, plotLeft+5, 20+20*i)
		for _, p := range c.points {
			fmt.Fprintf(out, `<circle cx="%.0f" cy="%.0f" r="2.5"/>`, x(p.mibPerSecond), y(p.p50))
			p50 = append(p50, fmt.Sprintf("%.0f,%.0f", x(p.mibPerSecond), y(p.p50)))
			p99 = append(p99, fmt.Sprintf("%.0f,%.0f", x(p.mibPerSecond), y(p.p99)))
		}
		fmt.Fprintf(out, "\n"+`<polyline points="%s"/><polyline points="%s" stroke-dasharray="5 4"/></g>`, strings.Join(p50, " "), strings.Join(p99, " "))
		fmt.Fprintf(out, "\n"+`<text x="%d" y="%d">%s</text>`+"\n", plotLeft+18, 24+20*i, c.name)
	}
	return append(out.Bytes(), "</svg>\n"...)
}
