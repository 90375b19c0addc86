package main

import (
	"errors"
	"slices"

	"virga/cmd/virga/internal/display"
)

// outcomes is the report of a change to several things, which may fail apart.
type outcomes struct {
	heading string
	Results []outcome `json:"results"`
}

type outcome struct {
	Name  string `json:"name"`
	Error string `json:"error,omitempty"`
}

// changeEach applies change to each name, prints how each went, and fails if
// any did. If all failed, the one line of the error says everything.
func (in *invocation) changeEach(heading string, names []string, change func(name string) error) error {
	report := outcomes{heading: heading}
	var errs []error
	for i, name := range names {
		if slices.Contains(names[:i], name) {
			continue
		}
		result := outcome{Name: name}
		if err := change(name); err != nil {
			result.Error = err.Error()
			errs = append(errs, err)
		}
		report.Results = append(report.Results, result)
	}
	if in.json || len(errs) < len(report.Results) {
		errs = append(errs, in.print(report))
	}
	return errors.Join(errs...)
}

func (o outcomes) Lay(page *display.Page) {
	page.Table(o.heading, "STATUS")
	for _, result := range o.Results {
		status := "OK"
		if result.Error != "" {
			status = "FAILED"
		}
		page.Row(result.Name, status)
	}
}
