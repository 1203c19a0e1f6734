/* Prints the scores that the checkpoint in the current folder gives for images.f32. */
#include "check.h"

enum { IMAGES = 6, CLASSES = 3 };

void run(void) {
  int json_size, params_size, images_size;
  char* json = read_file("net-symbol.json", &json_size);
  char* params = read_file("net-0005.params", &params_size);
  void* images = read_file("images.f32", &images_size);

  PredictorHandle predictor;
  float scores[IMAGES * CLASSES];
  OK(MXPredCreate(json, params, params_size, MX_CPU, 0, TEXTS("data"), (uint32_t[]){0, 4},
                  (uint32_t[]){IMAGES, 2, 5, 7}, &predictor));
  OK(MXPredSetInput(predictor, "data", images, images_size / sizeof(float)));
  OK(MXPredForward(predictor));
  OK(MXPredGetOutput(predictor, 0, scores, IMAGES * CLASSES));
  OK(MXPredFree(predictor));
  for (int i = 0; i < IMAGES * CLASSES; ++i) printf("%.9g\n", scores[i]);

  free(json);
  free(params);
  free(images);
}
