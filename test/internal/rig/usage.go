package rig

import "github.com/prometheus/procfs"

// Usage is what a process has taken since its start.
type Usage struct {
	CPUSeconds           float64
	ResidentMiB, PeakMiB float64
}

// Usage asks Linux, so it measures any server in the same way.
func (p *Process) Usage() Usage {
	p.t.Helper()
	proc, err := procfs.NewProc(p.PID())
	if err != nil {
		p.t.Fatal(err)
	}
	stat, err := proc.Stat()
	if err != nil {
		p.t.Fatal(err)
	}
	status, err := proc.NewStatus()
	if err != nil {
		p.t.Fatal(err)
	}
	return Usage{CPUSeconds: stat.CPUTime(), ResidentMiB: float64(status.VmRSS) / (1 << 20), PeakMiB: float64(status.VmHWM) / (1 << 20)}
}
