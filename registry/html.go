package registry

import (
	"html/template"
	"io"
)

const pageTemplate = `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>/{{.Path}} · Halfway</title>
<link rel="alternate" type="application/atom+xml" href="{{.URL}}">
<style>
:root { color-scheme: light dark }
body { font: 16px/1.6 system-ui, sans-serif; max-width: 44rem; margin: 3rem auto; padding: 0 1rem }
ul { list-style: none; padding: 0 }
li { display: flex; justify-content: space-between; gap: 1rem; padding: .4rem 0; border-top: 1px solid #8884 }
span { opacity: .7 }
</style>
<h1>/{{.Path}}</h1>
<p>{{with .Up}}<a rel="up" href="{{.}}">Up</a> · {{end}}<span>{{.Summary}}</span></p>
<ul>
{{- range .Entries}}
<li><a href="{{.URL}}">{{.Name}}</a> <span>{{.Summary}}</span></li>
{{- else}}{{if eq .Kind "branch"}}
<li><span>Nothing is listed here.</span></li>
{{- end}}{{end}}
</ul>
{{with .Next}}<p><a rel="next" href="{{.}}">Next page</a></p>{{end}}
</html>
`

// WriteHTML writes the page for a browser.
func (p Page) WriteHTML(w io.Writer) error {
	return template.Must(template.New("page").Parse(pageTemplate)).Execute(w, p)
}
