// Package disktest spares tests the cost of a real disk.
package disktest
