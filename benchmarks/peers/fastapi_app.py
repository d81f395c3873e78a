"""A plain FastAPI app around river's logistic regression. It saves nothing."""

import sys
from collections.abc import Hashable

import uvicorn
from fastapi import FastAPI
from river import linear_model

app = FastAPI()
model = linear_model.LogisticRegression()
waiting: dict[str, dict[Hashable, int]] = {}


@app.get("/ready")  # type: ignore[untyped-decorator]
async def ready() -> bool:
    return True


@app.post("/events")  # type: ignore[untyped-decorator]
async def score(event: dict[str, str]) -> dict[str, object]:
    id = event.pop("id")
    waiting[id] = {f"{name}={value}": 1 for name, value in event.items()}
    chance = model.predict_proba_one(waiting[id])[True]
    return {"id": id, "prediction": int(chance > 0.5), "score": chance}


@app.post("/labels")  # type: ignore[untyped-decorator]
async def learn(record: dict[str, str]) -> dict[str, bool]:
    model.learn_one(waiting.pop(record["id"]), record["label"] == "1")
    return {"accepted": True}


if __name__ == "__main__":
    uvicorn.run(app, port=int(sys.argv[1]), log_level="warning", access_log=False)
