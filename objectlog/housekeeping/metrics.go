package housekeeping

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

type metrics struct {
	jobs                                       *prometheus.CounterVec
	readBytes, writtenBytes, deletedSegments   prometheus.Counter
	copiedBytes, badCopies, conflicts, damaged prometheus.Counter
}

func newMetrics(r prometheus.Registerer) *metrics {
	counter := func(name, help string) prometheus.Counter {
		return promauto.With(r).NewCounter(prometheus.CounterOpts{Name: "virga_housekeeping_" + name, Help: help})
	}
	return &metrics{
		jobs: promauto.With(r).NewCounterVec(
			prometheus.CounterOpts{Name: "virga_housekeeping_jobs_total", Help: "Jobs that this gateway has ended."}, []string{"kind", "outcome"}),
		readBytes:       counter("read_bytes_total", "Stored bytes that jobs have read."),
		writtenBytes:    counter("written_bytes_total", "Bytes of merged segments that jobs have written."),
		deletedSegments: counter("deleted_segments_total", "Objects that jobs have deleted."),
		copiedBytes:     counter("copied_bytes_total", "Bytes that jobs have copied to disks, to repair or to balance."),
		badCopies:       counter("bad_copies_total", "Copies on disks that a job checked, and found damaged or missing."),
		conflicts:       counter("conflicts_total", "Ranges that changed while a job rewrote them."),
		damaged:         counter("damaged_extents_total", "Extents that a job found damaged, and left where they are."),
	}
}
