#pragma once

#include "mx/kernels/math.h"

/// \file
/// One step of each kind of cell for one sample, forward and backward, as loops that vectorise.

namespace mx {

enum class CellKind : uint8_t { rnn_relu, rnn_tanh, lstm, gru };

/// The gates of an LSTM are input, forget, candidate and output; those of a GRU reset, update and candidate.
constexpr int64_t gate_count(CellKind kind) {
  if (kind == CellKind::lstm) return 4;
  return kind == CellKind::gru ? 3 : 1;
}

/// Vectors that a step keeps for its gradient: the gates, then an LSTM's old memory or the recurrent part of
/// a GRU's candidate.
constexpr int64_t kept_count(CellKind kind) { return gate_count(kind) == 1 ? 1 : gate_count(kind) + 1; }

template <class T>
struct Cell {
  CellKind kind;
  int64_t size;
  T low;  ///< The limits of an LSTM's memory.
  T high;
  bool clips_nan;

  T clipped(T memory) const {
    const T raised = (memory < low) | (clips_nan & std::isnan(memory)) ? low : memory;
    return raised > high ? high : raised;
  }
};

template <class T>
struct ForwardStep {
  const T* from_input;
  const T* from_state;
  const T* bias;  ///< Of `from_state`.
  const T* state;
  T* memory;
  T* kept;
  T* result;

  T gate(int64_t at) const { return from_input[at] + from_state[at] + bias[at]; }
};

template <class T>
void step_forward(const Cell<T> cell, const ForwardStep<T> step) {
  const int64_t size = cell.size;
  switch (cell.kind) {
    case CellKind::rnn_relu:  // NOLINT(bugprone-branch-clone): the check cannot see into OpenMP loops
#pragma omp simd
      for (int64_t unit = 0; unit < size; ++unit)
        step.result[unit] = step.kept[unit] = math::maximum<T>(step.gate(unit), 0);
      return;
    case CellKind::rnn_tanh:
#pragma omp simd
      for (int64_t unit = 0; unit < size; ++unit)
        step.result[unit] = step.kept[unit] = math::tanh(step.gate(unit));
      return;
    case CellKind::lstm:
#pragma omp simd
      for (int64_t unit = 0; unit < size; ++unit) {
        const T input = step.kept[unit] = math::sigmoid(step.gate(unit));
        const T forget = step.kept[size + unit] = math::sigmoid(step.gate(size + unit));
        const T candidate = step.kept[(2 * size) + unit] = math::tanh(step.gate((2 * size) + unit));
        const T output = step.kept[(3 * size) + unit] = math::sigmoid(step.gate((3 * size) + unit));
        const T old = step.kept[(4 * size) + unit] = step.memory[unit];
        const T memory = step.memory[unit] = cell.clipped((forget * old) + (input * candidate));
        step.result[unit] = output * math::tanh(memory);
      }
      return;
    case CellKind::gru:
#pragma omp simd
      for (int64_t unit = 0; unit < size; ++unit) {
        const int64_t third = (2 * size) + unit;
        const T reset = step.kept[unit] = math::sigmoid(step.gate(unit));
        const T update = step.kept[size + unit] = math::sigmoid(step.gate(size + unit));
        const T recurrent = step.kept[size + third] = step.from_state[third] + step.bias[third];
        const T candidate = step.kept[third] = math::tanh(step.from_input[third] + (reset * recurrent));
        step.result[unit] = candidate + (update * (step.state[unit] - candidate));
      }
  }
}

/// Members that start with "d_" are gradients.
template <class T>
struct BackwardStep {
  const T* kept;
  const T* state;
  const T* d_result;
  T* d_memory;  ///< Of the new memory, replaced by that of the old.
  T* d_state;   ///< A GRU writes the part that does not pass through the gates.
  T* d_from_input;
  T* d_from_state;  ///< Written by a GRU; for other cells it equals `d_from_input`.
  T* result;        ///< An LSTM computes it again, for the gradient of a projection.
};

template <class T>
void step_backward(const Cell<T> cell, const BackwardStep<T> step) {
  const int64_t size = cell.size;
  T* d_gates = step.d_from_input;
  switch (cell.kind) {
    case CellKind::rnn_relu:  // NOLINT(bugprone-branch-clone): the check cannot see into OpenMP loops
#pragma omp simd
      for (int64_t unit = 0; unit < size; ++unit) {
        const T d_result = step.d_result[unit];
        d_gates[unit] = step.kept[unit] > 0 ? d_result : 0;
      }
      return;
    case CellKind::rnn_tanh:
#pragma omp simd
      for (int64_t unit = 0; unit < size; ++unit)
        d_gates[unit] = step.d_result[unit] * (1 - (step.kept[unit] * step.kept[unit]));
      return;
    case CellKind::lstm:
#pragma omp simd
      for (int64_t unit = 0; unit < size; ++unit) {
        const T input = step.kept[unit];
        const T forget = step.kept[size + unit];
        const T candidate = step.kept[(2 * size) + unit];
        const T output = step.kept[(3 * size) + unit];
        const T old = step.kept[(4 * size) + unit];
        const T unclipped = (forget * old) + (input * candidate);
        const T memory = cell.clipped(unclipped);
        const T squashed = math::tanh(memory);
        const T d_result = step.d_result[unit];
        const T d_clipped = step.d_memory[unit] + (d_result * output * (1 - (squashed * squashed)));
        const T d_memory = memory == unclipped ? d_clipped : 0;
        d_gates[unit] = d_memory * candidate * input * (1 - input);
        d_gates[size + unit] = d_memory * old * forget * (1 - forget);
        d_gates[(2 * size) + unit] = d_memory * input * (1 - (candidate * candidate));
        d_gates[(3 * size) + unit] = d_result * squashed * output * (1 - output);
        step.d_memory[unit] = d_memory * forget;
        step.result[unit] = output * squashed;
      }
      return;
    case CellKind::gru:
#pragma omp simd
      for (int64_t unit = 0; unit < size; ++unit) {
        const int64_t third = (2 * size) + unit;
        const T reset = step.kept[unit];
        const T update = step.kept[size + unit];
        const T candidate = step.kept[third];
        const T d_result = step.d_result[unit];
        const T d_candidate = d_gates[third] = d_result * (1 - update) * (1 - (candidate * candidate));
        step.d_from_state[third] = d_candidate * reset;
        step.d_from_state[unit] = d_gates[unit] = d_candidate * step.kept[size + third] * reset * (1 - reset);
        step.d_from_state[size + unit] = d_gates[size + unit] =
            d_result * (step.state[unit] - candidate) * update * (1 - update);
        step.d_state[unit] = d_result * update;
      }
  }
}

}  // namespace mx
