package main

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"
)

// counters only rise.
type counters struct {
	roundTrips               int64
	gateways, database, load time.Duration // of CPU
	idle, machine            time.Duration // of all the machine's cores
}

type measurement struct {
	counters
	latencies []time.Duration // sorted
}

func (m measurement) rate() float64 { return float64(len(m.latencies)) / duration.Seconds() }

func (m measurement) median() time.Duration { return m.latencies[len(m.latencies)/2] }

// measure counts only while every client is at work, and after the connections have been opened.
func (f *fleet) measure() measurement {
	from := time.Now().Add(*warmUp)
	until := from.Add(*duration)
	counted := make(chan counters, 2)
	time.AfterFunc(time.Until(from), func() { counted <- f.count() })
	time.AfterFunc(time.Until(until), func() { counted <- f.count() })
	latencies := f.load(from, until)
	before, after := <-counted, <-counted
	slices.Sort(latencies)
	return measurement{latencies: latencies, counters: counters{
		after.roundTrips - before.roundTrips, after.gateways - before.gateways, after.database - before.database,
		after.load - before.load, after.idle - before.idle, after.machine - before.machine}}
}

func (f *fleet) count() counters {
	c := counters{roundTrips: f.store.roundTrips(), load: cpuTime(os.Getpid())}
	for _, cmd := range f.gateways {
		c.gateways += cpuTime(cmd.Process.Pid)
	}
	for _, pid := range f.store.processes() {
		c.database += cpuTime(pid)
	}
	states := strings.Fields(string(must(os.ReadFile("/proc/stat"))))[1:9]
	c.idle, c.machine = sumOfTicks(states[3:5]), sumOfTicks(states)
	return c
}

func cpuTime(pid int) time.Duration {
	stat := string(must(os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))))
	return sumOfTicks(strings.Fields(stat[strings.LastIndexByte(stat, ')'):])[12:14]) // user and system
}

func sumOfTicks(fields []string) (sum time.Duration) {
	for _, field := range fields {
		sum += time.Duration(must(strconv.ParseInt(field, 10, 64))) * 10 * time.Millisecond
	}
	return sum
}
