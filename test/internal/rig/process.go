package rig

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"
)

// The timeouts only end a hang, so they allow for a very busy machine.
const (
	readyTimeout = 3 * time.Minute
	exitTimeout  = 2 * time.Minute
	probeTimeout = 30 * time.Second
	pollInterval = 50 * time.Millisecond
)

// A Process is a server that a test starts, stops and starts again. It is killed
// when the test ends, and shows the end of its log if the test failed. Exiting
// unasked fails the test, unless Wait expects it. One goroutine at a time may
// control it.
type Process struct {
	// Args and Env may be changed between runs. Env adds to Command's.
	Args, Env []string

	t       testing.TB
	path    string
	logPath string
	ready   func() error
	// watch, if set, is called when a run is ready, and unwatch before it is ended.
	watch   func() (unwatch func())
	unwatch func()

	cmd    *exec.Cmd // nil between runs
	exited chan struct{}
}

// NewProcess prepares a server, which is ready once ready returns nil.
func NewProcess(t testing.TB, ready func() error, path string, args ...string) *Process {
	p := &Process{Args: args, t: t, path: path, logPath: filepath.Join(t.TempDir(), "log"), ready: ready}
	t.Cleanup(func() {
		p.Kill()
		if t.Failed() {
			t.Logf("the log of %s %q ends:\n%s", filepath.Base(path), p.Args, tail(p.Log()))
		}
	})
	return p
}

// Start runs the server and waits until it is ready.
func (p *Process) Start() {
	p.t.Helper()
	p.Launch()
	p.WaitReady()
}

// StartPromptly is Start for a benchmark: it returns within a millisecond of the server's being ready.
func (p *Process) StartPromptly() {
	p.t.Helper()
	p.Launch()
	p.pollReady(time.Millisecond)
}

// Launch runs the server without waiting, as members of a quorum must be.
func (p *Process) Launch() {
	p.t.Helper()
	if p.cmd != nil {
		p.t.Fatalf("%s is already running", p.cmd)
	}
	log, err := os.OpenFile(p.logPath, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		p.t.Fatal(err)
	}
	defer log.Close()

	// Not the test's context: that ends before the clients' cleanups have run.
	cmd := command(context.Background(), p.path, p.Args...)
	cmd.Env = append(cmd.Env, p.Env...)
	cmd.Dir = filepath.Dir(p.logPath)
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Start(); err != nil {
		p.t.Fatal(err)
	}
	exited := make(chan struct{})
	go func() {
		_ = cmd.Wait() // the outcome is in cmd.ProcessState
		close(exited)
	}()
	p.cmd, p.exited = cmd, exited
}

// WaitReady waits until the running server can serve.
func (p *Process) WaitReady() {
	p.t.Helper()
	p.pollReady(pollInterval)
}

func (p *Process) pollReady(interval time.Duration) {
	p.t.Helper()
	deadline := time.After(readyTimeout)
	for {
		err := p.ready()
		if err == nil {
			if p.watch != nil && p.unwatch == nil {
				p.unwatch = p.watch()
			}
			return
		}
		select {
		case <-p.exited:
			p.t.Fatalf("%s ended before it was ready: %v", p.path, p.Wait())
		case <-deadline:
			p.t.Fatalf("%s is not ready after %v: %v", p.path, readyTimeout, err)
		case <-time.After(interval):
		}
	}
}

// Wait waits for the server to exit and tells how it did.
func (p *Process) Wait() *os.ProcessState {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(exitTimeout):
		// Go and Java both answer SIGQUIT by logging their stacks.
		p.Signal(syscall.SIGQUIT)
		time.Sleep(time.Second)
		p.t.Fatalf("%s has not exited after %v", p.path, exitTimeout)
	}
	state := p.cmd.ProcessState
	p.cmd = nil
	p.endWatch()
	return state
}

func (p *Process) endWatch() {
	if p.unwatch != nil {
		p.unwatch()
		p.unwatch = nil
	}
}

// Stop sends SIGTERM and expects a clean exit.
func (p *Process) Stop() {
	p.t.Helper()
	p.endWatch()
	p.Signal(syscall.SIGTERM)
	p.Resume()
	const javaAfterSIGTERM = 128 + int(syscall.SIGTERM)
	state := p.Wait()
	if !state.Success() && state.ExitCode() != javaAfterSIGTERM {
		p.t.Errorf("%s answered SIGTERM with %v", p.path, state)
	}
}

// Kill ends the server with SIGKILL, if it is running.
func (p *Process) Kill() {
	p.t.Helper()
	if p.cmd == nil {
		return
	}
	p.endWatch()
	p.Signal(syscall.SIGKILL)
	state := p.Wait()
	if state.Sys().(syscall.WaitStatus).Signal() != syscall.SIGKILL {
		p.t.Errorf("%s had ended by itself: %v", p.path, state)
	}
}

// Restart stops the server if it is running, and starts it on the same ports
// and directories.
func (p *Process) Restart() {
	p.t.Helper()
	if p.cmd != nil {
		p.Stop()
	}
	p.Start()
}

// Pause freezes the server. Its connections stay open.
func (p *Process) Pause() { p.Signal(syscall.SIGSTOP) }

// Resume undoes Pause.
func (p *Process) Resume() { p.Signal(syscall.SIGCONT) }

// Signal sends sig to the running server.
func (p *Process) Signal(sig syscall.Signal) {
	p.t.Helper()
	if p.cmd == nil {
		p.t.Fatalf("%s is not running", p.path)
	}
	if err := p.cmd.Process.Signal(sig); err != nil && !errors.Is(err, os.ErrProcessDone) {
		p.t.Fatal(err)
	}
}

// PID returns the running server's process id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Log returns all that the server has printed, over all its runs.
func (p *Process) Log() string {
	text, err := os.ReadFile(p.logPath)
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		p.t.Error(err)
	}
	return string(text)
}

// Get returns the body of an HTTP reply, and an error unless its status is 200.
func Get(url string) (string, error) {
	client := http.Client{Timeout: probeTimeout, Transport: &http.Transport{DisableKeepAlives: true}}
	resp, err := client.Get(url)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err == nil && resp.StatusCode != http.StatusOK {
		err = fmt.Errorf("GET %s: %s: %s", url, resp.Status, body)
	}
	return string(body), err
}

// Answers returns a readiness check that passes once url answers with 200.
func Answers(url string) func() error {
	return func() error {
		_, err := Get(url)
		return err
	}
}

// Eventually waits until check returns nil, and fails the test if it never does.
func Eventually(t testing.TB, check func() error) {
	t.Helper()
	deadline := time.Now().Add(readyTimeout)
	for err := check(); err != nil; err = check() {
		if time.Now().After(deadline) {
			t.Fatalf("still after %v: %v", readyTimeout, err)
		}
		time.Sleep(pollInterval)
	}
}
