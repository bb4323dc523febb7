package report

import (
	"fmt"
	"html"
	"strings"
)

const (
	panelsAcross           = 3
	panelWidth             = 330
	labelWidth, barsWidth  = 120, 150
	rowHeight, titleHeight = 16, 40
)

// chart has a panel for each workload: bars for medians, and whiskers from the least to the most.
func (r *Results) chart() string {
	var body strings.Builder
	panels, top, bottom := 0, 0, 0
	for _, w := range r.Workloads {
		summaries := r.summaries(w.Name)
		if len(summaries) == 0 {
			continue
		}
		if panels%panelsAcross == 0 {
			top = bottom
		}
		fmt.Fprintf(&body, `<g transform="translate(%d %d)">`+"\n", panels%panelsAcross*panelWidth, top)
		panel(&body, w, summaries)
		body.WriteString("</g>\n")
		panels, bottom = panels+1, max(bottom, top+titleHeight+len(summaries)*rowHeight)
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%[1]d" height="%[2]d" viewBox="0 0 %[1]d %[2]d" font-family="sans-serif" font-size="11">
<title>Spout beside its peers</title>
<rect width="100%%" height="100%%" fill="white"/>
%[3]s</svg>
`, max(1, min(panels, panelsAcross))*panelWidth, bottom+rowHeight, body.String())
}

func panel(out *strings.Builder, w Workload, summaries []Summary) {
	better := "lower"
	if w.Headline == Rate {
		better = "higher"
	}
	fmt.Fprintf(out, `<text x="10" y="%d"><tspan font-weight="bold">%s:</tspan> %s, %s is better</text>`+"\n",
		titleHeight-10, html.EscapeString(w.Name), titles[w.Headline], better)
	most := 1e-9
	for _, s := range summaries {
		most = max(most, s.Figures[w.Headline].Most)
	}
	for i, s := range summaries {
		y, colour := titleHeight+i*rowHeight, "#b4bcc6"
		if s.Contender == Spout {
			colour = "#2b7bd6"
		}
		spread, scale := s.Figures[w.Headline], barsWidth/most
		label := Number(spread.Median)
		if s.Error != "" {
			label = "failed"
		}
		fmt.Fprintf(out, `<text x="%d" y="%d" text-anchor="end">%s</text>`, labelWidth-6, y+10, s.Contender)
		fmt.Fprintf(out, `<rect x="%d" y="%d" width="%.1f" height="12" fill="%s"/>`, labelWidth, y, spread.Median*scale, colour)
		fmt.Fprintf(out, `<path d="M%.1f %dH%.1f" stroke="black"/>`, labelWidth+spread.Least*scale, y+6, labelWidth+spread.Most*scale)
		fmt.Fprintf(out, `<text x="%.1f" y="%d">%s</text>`+"\n", labelWidth+spread.Most*scale+4, y+10, label)
	}
}
