export { FairwarpError, InputError } from "./model/errors.js";
